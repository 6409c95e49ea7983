import type { Namespace } from './core.ts';

export const KEEP_ROOT_ANNOTATION = 'lxpod.io/keep-root';
export const NESTING_ANNOTATION = 'lxpod.io/nesting';
export const PROFILES_ANNOTATION = 'lxpod.io/profiles';

/**
 * The annotation on each object that a `lxpod run` has created, with the run's ID. On a claim that such a StatefulSet
 * has made, it holds the set's UID instead.
 */
export const RUN_ANNOTATION = 'lxpod.io/run';

/** The field manager of a run's writes, as of most other commands'. */
export const RUN_FIELD_MANAGER = 'lxpod';

/**
 * While a Namespace has this annotation, no Pod is placed in it, its workloads' controllers rest, and no probe counts.
 * The value names the command that asked for it. A deleted Namespace loses it once no such command is at work.
 */
export const HOLD_ANNOTATION = 'lxpod.io/hold';

export function getHold(namespace: Namespace | undefined): string | undefined {
  return namespace?.metadata?.annotations?.[HOLD_ANNOTATION];
}

/** lxpod's own check of health: it answers 503, with the reason, while the daemon can't run Pods. */
export const PODS_HEALTH_PATH = '/readyz/pods';

/** Makes volumes on the engine's pools. */
export const PROVISIONER = 'lxpod.io/pool';

/** The annotations by which a PersistentVolume names what lxpod made for it in the engine. */
export const PROVISIONED_BY_ANNOTATION = 'pv.kubernetes.io/provisioned-by';
export const POOL_ANNOTATION = 'lxpod.io/pool';
export const CLAIM_ANNOTATION = 'lxpod.io/claim';
