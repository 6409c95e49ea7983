// The annotations and other names that lxpod adds to Kubernetes' API. validation/annotations.ts lists all valid keys.
import type { Namespace } from './core.ts';

export const INTERFACES_ANNOTATION = 'lxpod.io/interfaces';
export const KEEP_ROOT_ANNOTATION = 'lxpod.io/keep-root';
export const NESTING_ANNOTATION = 'lxpod.io/nesting';
/** A system container counts as started only once its init and cloud-init have finished. */
export const WAIT_FOR_BOOT_ANNOTATION = 'lxpod.io/wait-for-boot';
export const PROFILES_ANNOTATION = 'lxpod.io/profiles';
/** Lists the paths of the mounts that a system container gets without ID mapping. */
export const UNSHIFTED_ANNOTATION = 'lxpod.io/unshifted-mounts';

/**
 * Marks each object that a `lxpod run` has created, with the run's ID. On a PVC that a StatefulSet of the run has
 * created, it holds the StatefulSet's UID instead.
 */
export const RUN_ANNOTATION = 'lxpod.io/run';

/** The field manager of `lxpod run`, and of most other commands. */
export const RUN_FIELD_MANAGER = 'lxpod';

/**
 * While a Namespace has this annotation, no Pod is scheduled in it, its workload controllers pause, and probes are
 * ignored. The value names the command that set it. A deleted Namespace loses it once no such command is running.
 */
export const HOLD_ANNOTATION = 'lxpod.io/hold';

export function getHold(namespace: Namespace | undefined): string | undefined {
  return namespace?.metadata?.annotations?.[HOLD_ANNOTATION];
}

/** On a Namespace, it takes the place of the host's seed for its Pods' MAC addresses. A backup sets it. */
export const MAC_SEED_ANNOTATION = 'lxpod.io/mac-seed';

/** lxpod's own health check. It answers 503, with the reason, while the daemon can't run Pods. */
export const PODS_HEALTH_PATH = '/readyz/pods';

/** The provisioner that creates volumes on the engine's storage pools. */
export const PROVISIONER = 'lxpod.io/pool';

/** With these three annotations, a PV identifies what lxpod created for it in the engine. */
export const PROVISIONED_BY_ANNOTATION = 'pv.kubernetes.io/provisioned-by';
export const POOL_ANNOTATION = 'lxpod.io/pool';
export const CLAIM_ANNOTATION = 'lxpod.io/claim';
