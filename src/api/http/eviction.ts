import type { DeleteOptions } from '../../client/types.ts';
import type { KubeObject } from '../../manifest/kinds.ts';
import { evictPod } from '../disruption/evict.ts';
import type { Kind } from '../kinds/served.ts';
import { badRequest } from '../refusals.ts';
import type { Answer, Call } from './call.ts';
import { checkDeleteOptions, readAs, SUCCESS, writeOperation } from './write.ts';

export async function evict(call: Call, kind: Kind): Promise<Answer> {
  const operation = writeOperation(call, kind, 'CreateOptions');
  const eviction = await readAs<KubeObject & { deleteOptions?: DeleteOptions }>(call, 'io.k8s.api.policy.v1.Eviction');
  if (eviction.metadata?.name !== operation.name)
    throw badRequest('name in URL does not match name in Eviction object');
  const options = checkDeleteOptions(eviction.deleteOptions ?? {});
  await evictPod({ ...operation, dryRun: operation.dryRun || options.dryRun !== undefined }, options);
  return { code: 201, body: { ...SUCCESS, code: 201 } };
}
