// How fast an autoscaler follows its metrics: the stabilization windows and the policies of `spec.behavior`.
import { type Autoscaler, MAX_WINDOW_SECONDS, type ScalingRules } from '../../kube/types/autoscaling.ts';

/** A number of replicas, and the monotonic time in milliseconds at which it was noted. */
interface Entry {
  readonly at: number;
  readonly replicas: number;
}

/** What an autoscaler remembers. It is not stored, so after a restart each window begins again. */
export interface History {
  /** What the metrics asked for. */
  readonly recommendations: readonly Entry[];
  /** The replicas that it added, or removed if negative. */
  readonly changes: readonly Entry[];
}

export interface ScalingState {
  readonly current: number;
  readonly history: History;
  readonly monotonic: number;
}

const DEFAULT_DOWN_WINDOW_SECONDS = 300;

const within = (entries: readonly Entry[], seconds: number, now: number): Entry[] =>
  entries.filter(({ at }) => at > now - 1000 * seconds);

/** Adds an entry, and forgets those that no window or period can reach. */
export function remember(entries: readonly Entry[], entry: Entry): Entry[] {
  return [...within(entries, MAX_WINDOW_SECONDS, entry.at), entry];
}

/** Moves only as far as all the recommendations in the window agree. */
export function stabilize({ behavior }: Autoscaler['spec'], recommended: number, state: ScalingState): number {
  const recent = (seconds: number): number[] =>
    within(state.history.recommendations, seconds, state.monotonic).map(({ replicas }) => replicas);
  const highest = Math.max(
    recommended,
    ...recent(behavior?.scaleDown?.stabilizationWindowSeconds ?? DEFAULT_DOWN_WINDOW_SECONDS),
  );
  if (!behavior) return highest;
  const lowest = Math.min(recommended, ...recent(behavior.scaleUp?.stabilizationWindowSeconds ?? 0));
  return Math.min(Math.max(state.current, lowest), highest);
}

/** The fewest and the most replicas that the policies allow now. Without `behavior`, each step may double them. */
export function allowedRange({ behavior }: Autoscaler['spec'], state: ScalingState): { fewest: number; most: number } {
  const { current } = state;
  if (!behavior) return { fewest: 0, most: Math.max(2 * current, 4) };
  return {
    fewest: current - allowedChange(behavior.scaleDown, -1, state),
    most: current + allowedChange(behavior.scaleUp, 1, state),
  };
}

/** A policy counts from the replicas at the start of its period. */
function allowedChange({ selectPolicy, policies = [] }: ScalingRules = {}, sign: 1 | -1, state: ScalingState): number {
  if (selectPolicy === 'Disabled') return 0;
  const { current, history, monotonic } = state;
  const changes = policies.map(({ type, value, periodSeconds }) => {
    const changed = within(history.changes, periodSeconds, monotonic).reduce((sum, { replicas }) => sum + replicas, 0);
    return (type === 'Pods' ? value : Math.ceil(((current - changed) * value) / 100)) - sign * changed;
  });
  return Math.max(0, selectPolicy === 'Min' ? Math.min(...changes) : Math.max(...changes));
}
