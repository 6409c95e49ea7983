import { timestamp } from '../types/meta.ts';

interface Condition {
  readonly type: string;
  readonly status: string;
  readonly lastTransitionTime?: string;
}

/**
 * Returns `conditions` with each of `updates` in the place of the one of its type, or else at the end. A condition whose
 * `status` stays the same keeps its `lastTransitionTime`, so setting it again changes nothing.
 */
export function setConditions<C extends Condition, Update extends Condition>(
  conditions: readonly C[] | undefined,
  updates: readonly Update[],
  now = Date.now(),
): (C | (Update & { lastTransitionTime: string }))[] {
  const byType = new Map<string, C | (Update & { lastTransitionTime: string })>(
    conditions?.map((condition) => [condition.type, condition]),
  );
  for (const update of updates) {
    const before = byType.get(update.type);
    const since = before?.status === update.status ? before.lastTransitionTime : undefined;
    byType.set(update.type, { ...update, lastTransitionTime: since ?? timestamp(now) });
  }
  return [...byType.values()];
}
