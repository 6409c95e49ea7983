// Whether a container that has exited runs again, when, and what that makes of its Pod.
import type { Container } from '../../../runtime/runtime.ts';
import { type Member, membersOf, type StoredPod } from '../spec.ts';
import { latestRun, liveSandbox, type PodView } from './view.ts';

/** The annotation in which a container carries its place in a series of restarts, so that it outlives the daemon. */
export const STREAK = 'lxpod/restart-streak';

const FIRST_DELAY_MS = 10_000;
const LAST_DELAY_MS = 300_000;
const FORGIVEN_AFTER_MS = 600_000;

/** Kubelet's delays: 10 s after the first failure, doubled each time up to five minutes. */
export function backOffMs(failures: number): number {
  return failures === 0 ? 0 : Math.min(FIRST_DELAY_MS * 2 ** (failures - 1), LAST_DELAY_MS);
}

export function restartPolicyOf(pod: StoredPod, { role, spec }: Member): string {
  if (role === 'ephemeral') return 'Never';
  const policy = spec.restartPolicy ?? pod.spec.restartPolicy ?? 'Always';
  return role === 'init' && policy === 'Always' ? 'OnFailure' : policy;
}

/** Whether `run` has exited, and its policy asks for another. */
export function willRestart(view: PodView, member: Member, run: Container): boolean {
  if (!run.exit) return false;
  const { code } = run.exit;
  if (view.replaced.has(run.id)) return true;
  if (member.role === 'init' && code === 0) return false;
  const matches = member.spec.restartPolicyRules?.some(
    ({ exitCodes }) => exitCodes && (exitCodes.values ?? []).includes(code) === (exitCodes.operator === 'In'),
  );
  const policy = restartPolicyOf(view.pod, member);
  return matches || policy === 'Always' || (policy === 'OnFailure' && code !== 0);
}

export interface BackOff {
  readonly streak: number;
  readonly delayMs: number;
  readonly until: number;
}

/** The wait after `run`. A long run, a new image or a new sandbox starts the series afresh. */
export function backOffAfter(view: PodView, member: Member, run: Container): BackOff {
  const finishedAt = run.exit ? view.toMonotonic(run.exit.finishedAt) : view.now;
  const afresh =
    finishedAt - view.toMonotonic(run.createdAt) > FORGIVEN_AFTER_MS ||
    run.config.imageName !== member.spec.image ||
    run.sandboxId !== liveSandbox(view)?.id;
  const streak = afresh ? 0 : Number(run.config.annotations?.[STREAK] ?? 0);
  const delayMs = backOffMs(streak);
  return { streak, delayMs, until: delayMs === 0 ? 0 : finishedAt + delayMs };
}

/** How the Pod ends, once its own containers have decided that. Sidecars may still be running. */
export function outcomeOf(view: PodView): 'Succeeded' | 'Failed' | undefined {
  const finalCodes = (role: Member['role']): (number | undefined)[] =>
    membersOf(view.pod)
      .filter((member) => member.role === role)
      .map((member) => {
        const run = latestRun(view, member.name);
        return run && !willRestart(view, member, run) ? run.exit?.code : undefined;
      });
  const main = finalCodes('main');
  if (main.every((code) => code === 0)) return 'Succeeded';
  if (main.every((code) => code !== undefined) || finalCodes('init').some(Boolean)) return 'Failed';
  // A new sandbox would run the init containers again, which this policy forbids.
  const hasRun = view.containers.some((container) => container.state !== 'created');
  return view.pod.spec.restartPolicy === 'Never' && hasRun && !liveSandbox(view) ? 'Failed' : undefined;
}
