import { PRIORITY_CLASSES, RUNTIME_CLASSES } from '../../../kube/types/scheduling.ts';
import type { Strategies } from './strategy.ts';

export const SCHEDULING_STRATEGIES: Strategies = {
  [PRIORITY_CLASSES]: {},
  [RUNTIME_CLASSES]: {},
};
