// The part of the plan that brings a Pod down.
import { graceMs, type Member, membersOf } from '../spec.ts';
import { type Action, keyOf } from './action.ts';
import { outcomeOf, restartPolicyOf } from './restart.ts';
import { isUnderway, latestRun, type PodView } from './view.ts';

/** When whatever still runs is to be killed, if the Pod is ending. */
export function killTime(view: PodView): number | undefined {
  const times = [view.order?.killAt, view.failure?.killAt].filter((time) => time !== undefined);
  if (times.length > 0) return Math.min(...times);
  return outcomeOf(view) ? view.now + graceMs(view.pod) : undefined;
}

/** Whether the Pod is over for good. A shutdown only interrupts one that has work left. */
export function isOver(view: PodView): boolean {
  return view.order?.cause === 'deletion' || view.failure !== undefined || outcomeOf(view) !== undefined;
}

/** Whether nothing runs or is about to, and the Pod holds no address. */
export function isDown(view: PodView): boolean {
  return isIdle(view) && view.sandboxes.every(({ id }) => view.released.has(id));
}

function isIdle(view: PodView): boolean {
  const allExited = view.containers.every((container) => container.state === 'exited');
  return allExited && !isUnderway(view, 'run-sandbox', 'create', 'start');
}

export function windDown(view: PodView, killAt: number): Action[] {
  if (!isDown(view)) return stopAll(view, { killAt, replace: !isOver(view) });
  const volumesAreSpare = isOver(view) && view.volumes !== 'removed' && !isUnderway(view, 'prepare-volumes');
  return volumesAreSpare ? [{ type: 'remove-volumes' }] : [];
}

/** Stops the containers, sidecars last and in reverse order, and then the sandboxes. */
export function stopAll(view: PodView, { killAt, replace }: { killAt: number; replace: boolean }): Action[] {
  if (isIdle(view)) {
    return view.sandboxes.flatMap(({ id }) => (view.released.has(id) ? [] : [{ type: 'stop-sandbox', id }]));
  }
  const members = membersOf(view.pod);
  const isSidecar = (member: Member): boolean => member.role === 'sidecar';
  const inOrder = [...members.filter((member) => !isSidecar(member)), ...members.filter(isSidecar).reverse()];
  const earlier: string[] = [];
  return inOrder.flatMap((member): Action[] => {
    const { name } = member;
    const run = latestRun(view, name);
    if (!run || run.state === 'exited') return [];
    const { id } = run;
    if (run.state === 'created') {
      const inUse = [keyOf({ type: 'create', name }), keyOf({ type: 'start', id })].some((key) =>
        view.underway.has(key),
      );
      return inUse ? [] : [{ type: 'remove', name, id }];
    }
    const after = isSidecar(member) ? [...earlier] : [];
    if (member.role !== 'ephemeral') earlier.push(id);
    const again = replace && restartPolicyOf(view.pod, member) !== 'Never';
    return [{ type: 'stop', name, id, killAt, after, replace: again, message: `Stopping container ${name}` }];
  });
}
