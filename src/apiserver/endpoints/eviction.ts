import type { KubeObject } from '../../kube/manifest/kinds.ts';
import type { DeleteOptions } from '../../kube/types/types.ts';
import { admit, afterCommit } from '../admission/chain.ts';
import { evictPod } from '../disruption/evict.ts';
import type { Kind } from '../registry/kinds/served.ts';
import type { Answer, Call } from './call.ts';
import { checkDeleteOptions, readSubresource, SUCCESS, writeOperation } from './write.ts';

const TYPE = { apiVersion: 'policy/v1', kind: 'Eviction', schema: { $ref: 'io.k8s.api.policy.v1.Eviction' } };

type Eviction = KubeObject & { deleteOptions?: DeleteOptions };

export async function evict(call: Call, kind: Kind): Promise<Answer> {
  const operation = writeOperation(call, kind, 'CreateOptions');
  const sent = await readSubresource<Eviction>(call, TYPE);
  const admitted = await admit(operation, { operation: 'CREATE', object: sent }, TYPE);
  const options = checkDeleteOptions(admitted.object.deleteOptions ?? {});
  const eviction = { ...operation, dryRun: operation.dryRun || options.dryRun !== undefined };
  await evictPod(eviction, options);
  await afterCommit(eviction, admitted);
  return { code: 201, body: { ...SUCCESS, code: 201 } };
}
