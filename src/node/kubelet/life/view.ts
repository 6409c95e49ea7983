// All that is known of one Pod at one moment. The plan and the status are pure functions of it.
import type { Container, Sandbox } from '../../../runtime/runtime.ts';
import { type Member, membersOf, precedesMain, type StoredPod } from '../spec.ts';
import type { Action } from './action.ts';

export interface Reason {
  readonly reason: string;
  readonly message: string;
}

/** An action that failed, and when it may be tried again. */
export interface Setback extends Reason {
  readonly retryAt: number;
}

/** What its probes and its postStart hook say of a running container. */
export interface Health {
  readonly started: boolean;
  readonly ready: boolean;
  readonly failed?: 'startupProbe' | 'livenessProbe' | 'postStart';
}

export interface PodView {
  /** On the monotonic clock, as is every deadline in the view and in the plan. */
  readonly now: number;
  /** The wall clock's time, for the status. */
  readonly wallNow: number;
  /** Converts `startTime` and the containers' times, which are the wall clock's. */
  readonly toMonotonic: (wallTime: number) => number;
  readonly pod: StoredPod;
  readonly startTime: number;
  /** The newest first. */
  readonly sandboxes: readonly Sandbox[];
  /** The IDs of the sandboxes that have given up their addresses. */
  readonly released: ReadonlySet<string>;
  /** The newest first. */
  readonly containers: readonly Container[];
  /** Containers whose start a fault of the machine cut short. Their command never ran, so they count as no run. */
  readonly abandoned: readonly Container[];
  readonly volumes: 'missing' | 'ready' | 'stale' | 'removed';
  /** By container ID. A container has none until its postStart hook has ended. */
  readonly health: ReadonlyMap<string, Health>;
  /** The IDs of the containers that were stopped in order to run again, however they exit. */
  readonly replaced: ReadonlySet<string>;
  /** By the action's key. */
  readonly underway: ReadonlyMap<string, Action>;
  /** By the action's key. */
  readonly setbacks: ReadonlyMap<string, Setback>;
  /** Why the Pod as a whole has failed, such as its deadline. */
  readonly failure?: Reason & { readonly killAt: number };
  /** An order to stop. After a shutdown the Pod goes on; after a deletion it doesn't. */
  readonly order?: { readonly cause: 'deletion' | 'shutdown'; readonly killAt: number };
}

/** The newest first. */
export function runsOf(view: PodView, name: string): Container[] {
  return view.containers.filter((container) => container.config.name === name);
}

export function latestRun(view: PodView, name: string): Container | undefined {
  return view.containers.find((container) => container.config.name === name);
}

export function liveSandbox(view: PodView): Sandbox | undefined {
  return view.sandboxes.find((sandbox) => sandbox.ready);
}

export function isUnderway(view: PodView, ...types: Action['type'][]): boolean {
  return [...view.underway.values()].some((action) => types.includes(action.type));
}

/** The init container or sidecar that the rest of the Pod waits for. Each new sandbox runs them all again. */
export function initGate(view: PodView, sandbox: Sandbox): Member | undefined {
  const members = membersOf(view.pod).filter((member) => member.role !== 'ephemeral');
  const runHere = ({ name }: Member): Container | undefined => {
    const latest = latestRun(view, name);
    return latest?.sandboxId === sandbox.id ? latest : undefined;
  };
  const furthest = members.findLastIndex(runHere);
  return members.slice(Math.max(furthest, 0)).find((member) => {
    if (!precedesMain(member)) return false;
    const run = runHere(member);
    if (member.role === 'sidecar') return !(run?.state === 'running' && view.health.get(run.id)?.started);
    return run?.exit?.code !== 0 || view.replaced.has(run.id);
  });
}
