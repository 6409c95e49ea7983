// Restart policies and the crash loop back-off: whether and when a container restarts, and when the Pod is finished.
import type { Container } from '../../../runtime/runtime.ts';
import { type PodContainer, podContainers, type Role, type StoredPod } from '../../pod/spec.ts';
import { latestRun, type PodState, readySandbox } from './pod-state.ts';

/** Counts a container's consecutive restarts. As an annotation, it lets the back-off survive a daemon restart. */
export const RESTART_STREAK_ANNOTATION = 'lxpod/restart-streak';

const INITIAL_BACK_OFF_MS = 10_000;
const MAX_BACK_OFF_MS = 300_000;
const BACK_OFF_RESET_MS = 600_000;

/** Returns kubelet's back-off: 10 s after the first failure, doubling each time up to five minutes. */
export function backOffMs(failures: number): number {
  return failures === 0 ? 0 : Math.min(INITIAL_BACK_OFF_MS * 2 ** (failures - 1), MAX_BACK_OFF_MS);
}

export function effectiveRestartPolicy(pod: StoredPod, { role, spec }: PodContainer): string {
  if (role === 'ephemeral') return 'Never';
  const policy = spec.restartPolicy ?? pod.spec.restartPolicy ?? 'Always';
  return role === 'init' && policy === 'Always' ? 'OnFailure' : policy;
}

/** Whether `run` has exited and must be followed by a new run. */
export function shouldRestart(state: PodState, container: PodContainer, run: Container): boolean {
  if (!run.exit) return false;
  const { code } = run.exit;
  if (state.replaced.has(run.id)) return true;
  if (container.role === 'init' && code === 0) return false;
  const matches = container.spec.restartPolicyRules?.some(
    ({ exitCodes }) => exitCodes && (exitCodes.values ?? []).includes(code) === (exitCodes.operator === 'In'),
  );
  const policy = effectiveRestartPolicy(state.pod, container);
  return matches || policy === 'Always' || (policy === 'OnFailure' && code !== 0);
}

interface BackOff {
  readonly streak: number;
  readonly delayMs: number;
  readonly until: number;
}

/** Returns the back-off that follows `run`. A run of over ten minutes, a new image or a new sandbox resets it. */
export function restartBackOff(state: PodState, container: PodContainer, run: Container): BackOff {
  const finishedAt = run.exit ? state.toMonotonic(run.exit.finishedAt) : state.now;
  const isReset =
    finishedAt - state.toMonotonic(run.createdAt) > BACK_OFF_RESET_MS ||
    run.config.imageName !== container.spec.image ||
    run.sandboxId !== readySandbox(state)?.id;
  const streak = isReset ? 0 : Number(run.config.annotations?.[RESTART_STREAK_ANNOTATION] ?? 0);
  const delayMs = backOffMs(streak);
  return { streak, delayMs, until: delayMs === 0 ? 0 : finishedAt + delayMs };
}

/** Returns the Pod's final phase once its containers' exits have decided it. Sidecars may still be running. */
export function terminalPhase(state: PodState): 'Succeeded' | 'Failed' | undefined {
  const finalCodes = (role: Role): (number | undefined)[] =>
    podContainers(state.pod, role).map((container) => {
      const run = latestRun(state, container.name);
      return run && !shouldRestart(state, container, run) ? run.exit?.code : undefined;
    });
  const main = finalCodes('main');
  if (main.every((code) => code === 0)) return 'Succeeded';
  if (main.every((code) => code !== undefined) || finalCodes('init').some(Boolean)) return 'Failed';
  // The sandbox is gone. A new one would run the init containers again, which `Never` forbids.
  const hasRun = state.containers.some((container) => container.state !== 'created');
  return state.pod.spec.restartPolicy === 'Never' && hasRun && !readySandbox(state) ? 'Failed' : undefined;
}
