import type { DeleteOptions, KubeObject } from '../../../kube/types/meta.ts';
import { admit, afterCommit } from '../../registry/admission-chain.ts';
import { evictPod } from '../../registry/eviction.ts';
import type { Kind } from '../../registry/kinds.ts';
import type { Reply, RequestContext } from '../request/context.ts';
import { readSubresource, SUCCESS, toWriteOperation, validateDeleteOptions } from './write.ts';

const EVICTION = { apiVersion: 'policy/v1', kind: 'Eviction', schema: { $ref: 'io.k8s.api.policy.v1.Eviction' } };

type Eviction = KubeObject & { deleteOptions?: DeleteOptions };

export async function createEviction(context: RequestContext, kind: Kind): Promise<Reply> {
  const operation = toWriteOperation(context, kind, 'CreateOptions');
  const sent = await readSubresource<Eviction>(context, EVICTION);
  const admitted = await admit(operation, { operation: 'CREATE', object: sent }, EVICTION);
  const options = validateDeleteOptions(admitted.object.deleteOptions ?? {});
  const eviction = { ...operation, dryRun: operation.dryRun || options.dryRun !== undefined };
  await evictPod(eviction, options);
  await afterCommit(eviction, admitted);
  return { code: 201, body: { ...SUCCESS, code: 201 } };
}
