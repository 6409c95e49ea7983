import type * as k8s from '@kubernetes/client-node';
import { namespacedType, type Wire } from './meta.ts';

export type PodDisruptionBudget = Wire<k8s.V1PodDisruptionBudget>;

export const POD_DISRUPTION_BUDGETS = namespacedType<PodDisruptionBudget>('policy/v1', 'PodDisruptionBudget');
