// Decides what to do next for a Pod. It changes nothing, and is asked again after every change.
import type { JsonNumber } from '../../../base/json.ts';
import { keepsRoots } from '../../../kube/types/root-claims.ts';
import type { Container, Sandbox } from '../../../runtime/runtime.ts';
import { changedResources } from '../config/resources.ts';
import { graceMs, type Member, membersOf } from '../spec.ts';
import { type Action, type KeepRootAction, keyOf, type StopAction } from './action.ts';
import { isDown, killTime, stopAll, windDown } from './plan-end.ts';
import { backOffAfter, restartPolicyOf, willRestart } from './restart.ts';
import { initGate, isUnderway, latestRun, liveSandbox, type PodView, runsOf } from './view.ts';

export interface Plan {
  /** All may run at once. */
  readonly actions: readonly Action[];
  /** When to ask again if nothing else happens. */
  readonly wakeAt?: number;
  /** `ending`: nothing more may start. `down`: nothing runs either, and the Pod holds no address. */
  readonly stage: 'up' | 'ending' | 'down';
}

const DEADLINE_EXCEEDED = {
  type: 'fail',
  reason: 'DeadlineExceeded',
  message: 'Pod was active on the node longer than the specified deadline',
} as const;

/** The run that counts, and the one before it for `lastState` and `logs --previous`. */
const RUNS_KEPT = 2;

export function planPod(view: PodView): Plan {
  const killAt = killTime(view);
  const keeping = rootsToKeep(view);
  const others = killAt === undefined ? keepUp(view) : windDown(view, killAt);
  const wanted = [
    ...keeping,
    ...others.filter((action) => !keeping.some((keep) => waitsFor(view, action, keep))),
    ...collect(view),
  ];
  const times = [
    ...wanted.map((action) => view.setbacks.get(keyOf(action))?.retryAt ?? Infinity),
    ...(killAt === undefined ? [deadlineOf(view), ...restartTimes(view)] : []),
  ];
  const wakeAt = Math.min(...times.filter((time) => time > view.now));
  return {
    actions: wanted.filter((action) => isDue(view, action)),
    wakeAt: Number.isFinite(wakeAt) ? wakeAt : undefined,
    stage: killAt === undefined ? 'up' : isDown(view) ? 'down' : 'ending',
  };
}

/** The roots that the Pod asks to keep, and that would still go with their container. */
export function rootsToKeep(view: PodView): KeepRootAction[] {
  if (!keepsRoots(view.pod)) return [];
  return membersOf(view.pod).flatMap(({ name, role }) => {
    const run = latestRun(view, name);
    return run?.root === 'instance' && role !== 'ephemeral' ? [{ type: 'keep-root', name, id: run.id }] : [];
  });
}

/** A container runs on a root only once that has its claim. A claim that is refused doesn't keep a Pod from ending. */
function waitsFor(view: PodView, action: Action, keep: KeepRootAction): boolean {
  if (action.type === 'create' || action.type === 'start') return action.name === keep.name;
  return action.type === 'remove' && action.id === keep.id && !view.setbacks.has(keyOf(keep));
}

function isDue(view: PodView, action: Action): boolean {
  const twin = view.underway.get(keyOf(action));
  if (twin) return twin.type === 'stop' && action.type === 'stop' && action.killAt < twin.killAt;
  return (view.setbacks.get(keyOf(action))?.retryAt ?? 0) <= view.now;
}

function deadlineOf({ pod, startTime, toMonotonic }: PodView): number {
  return toMonotonic(startTime) + 1000 * Number(pod.spec.activeDeadlineSeconds ?? Infinity);
}

function restartTimes(view: PodView): number[] {
  return membersOf(view.pod).flatMap((member) => {
    const run = latestRun(view, member.name);
    return run && willRestart(view, member, run) ? [backOffAfter(view, member, run).until] : [];
  });
}

function keepUp(view: PodView): Action[] {
  if (view.now >= deadlineOf(view)) return [DEADLINE_EXCEEDED];
  if (isUnderway(view, 'run-sandbox')) return [];
  const sandbox = liveSandbox(view);
  const volumes: Action[] = view.volumes === 'ready' ? [] : [{ type: 'prepare-volumes' }];
  return [...volumes, ...(sandbox ? tendContainers(view, sandbox) : renewSandbox(view))];
}

function renewSandbox(view: PodView): Action[] {
  const leftovers = stopAll(view, { killAt: view.now + graceMs(view.pod), replace: true });
  if (!isDown(view) || view.volumes === 'missing') return leftovers;
  const last = view.sandboxes[0];
  return [{ type: 'run-sandbox', attempt: last ? (last.config.attempt ?? 0) + 1 : 0 }];
}

function* tendContainers(view: PodView, sandbox: Sandbox): Generator<Action> {
  const gate = initGate(view, sandbox)?.name;
  let pastGate = false;
  // Containers are made side by side but start in order, as a postStart hook may hold back those after it.
  let earlierIsStarting = false;
  for (const member of membersOf(view.pod)) {
    const { name, role } = member;
    const run = latestRun(view, name);
    const hasItsTurn = role === 'ephemeral' || (role === 'init' ? name === gate : !pastGate);
    pastGate ||= name === gate;
    const starting = isStarting(view, name);
    let next: Action | undefined;
    if (run?.state === 'running') yield* supervise(view, member, run);
    else if (hasItsTurn && !starting && view.volumes !== 'missing') next = bringUp(view, member, sandbox);
    if (next && !(next.type === 'start' && role === 'main' && earlierIsStarting)) yield next;
    if (role === 'main') earlierIsStarting ||= starting || (next !== undefined && isDue(view, next));
  }
}

/** One whose start was abandoned keeps its place in the order while it is cleared away. */
function isStarting({ underway, abandoned }: PodView, name: string): boolean {
  return (
    abandoned.some(({ config }) => config.name === name) ||
    [...underway.values()].some(
      (action) => (action.type === 'create' || action.type === 'start') && action.name === name,
    )
  );
}

function bringUp(view: PodView, member: Member, { id: sandboxId }: Sandbox): Action | undefined {
  const { name } = member;
  const run = latestRun(view, name);
  if (!run) return { type: 'create', name, sandboxId, attempt: 0, streak: 0 };
  if (run.state === 'created') return { type: run.sandboxId === sandboxId ? 'start' : 'remove', name, id: run.id };
  const initializesAgain = member.role === 'init' && run.sandboxId !== sandboxId;
  const { streak, until } = backOffAfter(view, member, run);
  if (!(initializesAgain || willRestart(view, member, run)) || until > view.now) return undefined;
  return { type: 'create', name, sandboxId, attempt: (run.config.attempt ?? 0) + 1, streak: streak + 1 };
}

function supervise(view: PodView, member: Member, { id, config }: Container): Action[] {
  const { name, spec } = member;
  const stop = (message: string, replace: boolean, graceSeconds?: JsonNumber): StopAction[] => {
    const killAt = view.now + (graceSeconds === undefined ? graceMs(view.pod) : 1000 * Number(graceSeconds));
    return [{ type: 'stop', name, id, killAt, after: [], replace, message }];
  };
  if (view.underway.has(keyOf({ type: 'stop', id }))) return [];

  const failed = view.health.get(id)?.failed;
  const mayRestart = restartPolicyOf(view.pod, member) !== 'Never';
  if (failed === 'postStart') return stop('FailedPostStartHook', mayRestart);
  if (failed) {
    const message = `Container ${name} failed ${failed === 'livenessProbe' ? 'liveness' : 'startup'} probe`;
    const grace = spec[failed]?.terminationGracePeriodSeconds;
    return stop(mayRestart ? `${message}, will be restarted` : message, mayRestart, grace);
  }
  if (config.imageName !== spec.image) return stop(`Container ${name} definition changed, will be restarted`, true);
  if (view.replaced.has(id)) return stop(`Stopping container ${name}`, true);

  const changed = changedResources(view.pod, spec, config.resources);
  const needsRestart = spec.resizePolicy?.some(
    ({ resourceName, restartPolicy }) => restartPolicy === 'RestartContainer' && changed.includes(resourceName),
  );
  if (needsRestart) return stop(`Container ${name} resize requires restart`, true);
  return changed.length > 0 ? [{ type: 'resize', name, id }] : [];
}

function* collect(view: PodView): Generator<Action> {
  for (const { id, config } of view.abandoned) yield { type: 'remove', name: config.name, id };
  for (const { name } of membersOf(view.pod)) {
    const begun = runsOf(view, name).filter((run) => run.state !== 'created');
    for (const { id } of begun.slice(RUNS_KEPT)) yield { type: 'remove', name, id };
  }
  for (const { id } of view.sandboxes.slice(1)) {
    const isEmpty = !view.containers.some((container) => container.sandboxId === id);
    if (isEmpty && view.released.has(id)) yield { type: 'remove-sandbox', id };
  }
}
