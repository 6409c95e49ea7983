import { isDeepStrictEqual } from 'node:util';
import { timestamp } from '../../../kube/types/meta.ts';
import { type Budget, BUDGETS, countDisruptions, type DisruptionCounts } from '../../registry/disruption-budget.ts';
import type { Kinds } from '../../registry/kinds.ts';
import type { Chore } from './upkeep.ts';

/** Shows in each PodDisruptionBudget's status what it allows. */
export function budgetStatuses(kinds: Kinds): Chore {
  return {
    isBackground: true,
    concerns: ({ key: { resource } }) => resource === BUDGETS || resource === 'pods' || resource.endsWith('.apps'),
    plan: (store) =>
      [...store.entries(BUDGETS)].flatMap(({ key, object }) => {
        const budget: Budget = object;
        const status = statusOf(budget, countDisruptions({ store, kinds }, budget));
        return isDeepStrictEqual(status, budget.status)
          ? []
          : [{ key, object: { ...budget, status }, subresource: 'status' }];
      }),
  };
}

function statusOf({ metadata, status }: Budget, { failure, ...counts }: DisruptionCounts): Budget['status'] {
  const isAllowed = counts.disruptionsAllowed > 0;
  const observedGeneration = metadata?.generation;
  const state = { type: 'DisruptionAllowed', status: isAllowed ? 'True' : 'False' };
  const before = status?.conditions?.find((each) => each.type === state.type && each.status === state.status);
  const condition = {
    ...state,
    observedGeneration,
    lastTransitionTime: before?.lastTransitionTime ?? timestamp(),
    reason: failure ? 'SyncFailed' : isAllowed ? 'SufficientPods' : 'InsufficientPods',
    message: failure ?? '',
  };
  return { observedGeneration, ...counts, conditions: [condition] };
}
