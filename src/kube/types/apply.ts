// These are Kubernetes' own, so that kubectl and lxpod can each go on where the other stopped.
import type { KubeObject } from './kinds.ts';

export const LAST_APPLIED_ANNOTATION = 'kubectl.kubernetes.io/last-applied-configuration';

export const CLIENT_SIDE_APPLY_MANAGER = 'kubectl-client-side-apply';

/** The one manager to which a server hands over the fields in `LAST_APPLIED`. */
export const KUBECTL_MANAGER = 'kubectl';

/** Owns `LAST_APPLIED` after that, so that it stays. */
export const LAST_APPLIED_MANAGER = 'kubectl-last-applied';

/** Owns what an object had while no owners were recorded. */
export const BEFORE_FIRST_APPLY_MANAGER = 'before-first-apply';

export function withoutManagedFields<T extends KubeObject>(object: T): T {
  if (!object.metadata?.managedFields) return object;
  const { managedFields: _hidden, ...metadata } = object.metadata;
  return { ...object, metadata };
}
