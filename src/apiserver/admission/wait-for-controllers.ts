import type { AdmissionPlugin } from '../registry/admission.ts';

/** Makes the responses to some writes wait for a controller. `LoopbackClient.delayResponses` registers one. */
export interface ResponseDelay {
  readonly resources: readonly string[];
  readonly queue: { idle(): Promise<void> };
}

/**
 * Delays the response to a write until the controllers that asked for this have caught up. Unlike in Kubernetes, a client
 * can therefore use a new Namespace's ServiceAccount, a token Secret or an aggregated ClusterRole at once.
 */
export function waitForControllers(delays: readonly ResponseDelay[]): AdmissionPlugin {
  return {
    async afterCommit({ kind }) {
      for (const { resources, queue } of delays) if (resources.includes(kind.name)) await queue.idle();
    },
  };
}
