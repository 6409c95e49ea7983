// These are Kubernetes' own, so that kubectl and lxpod can each go on where the other stopped.

export const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

export const CLIENT_SIDE_APPLIER = 'kubectl-client-side-apply';

/** The one manager to which a server hands over the fields in `LAST_APPLIED`. */
export const SERVER_SIDE_APPLIER = 'kubectl';

/** Owns `LAST_APPLIED` after that, so that it stays. */
export const RECORD_KEEPER = 'kubectl-last-applied';

/** Owns what an object had while no owners were recorded. */
export const BEFORE_FIRST_APPLY = 'before-first-apply';
