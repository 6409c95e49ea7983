import type * as k8s from '@kubernetes/client-node';
import type { Wire } from './meta.ts';

export type PodDisruptionBudget = Wire<k8s.V1PodDisruptionBudget>;
