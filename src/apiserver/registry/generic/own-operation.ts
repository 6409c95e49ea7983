import { LxpodError } from '../../../base/errors.ts';
import { CONTROLLER } from '../../authz/users.ts';
import type { ObjectKey } from '../../storage/history.ts';
import type { Backend, Operation } from './operation.ts';

/** An operation that the API starts by itself. It passes the same admission as a client's. */
export function ownOperation(backend: Backend, { resource, namespace, name }: ObjectKey): Operation {
  const kind = backend.kinds.named(resource);
  if (!kind) throw new LxpodError('unsupported', `the store holds ${resource}, which this lxpod doesn't serve`);
  return { backend, kind, namespace, name, user: CONTROLLER, dryRun: false, warn: () => {} };
}
