import { LxpodError } from '../../../base/errors.ts';
import { CONTROLLER_USER } from '../../authz/users.ts';
import type { ObjectKey } from '../../storage/history.ts';
import type { Registry, Operation } from './operation.ts';

/** An operation that the API starts by itself. It passes the same admission as a client's. */
export function internalOperation(registry: Registry, { resource, namespace, name }: ObjectKey): Operation {
  const kind = registry.kinds.byName(resource);
  if (!kind) throw new LxpodError('unsupported', `the store holds ${resource}, which this lxpod doesn't serve`);
  return { registry, kind, namespace, name, user: CONTROLLER_USER, dryRun: false, warn: () => {} };
}
