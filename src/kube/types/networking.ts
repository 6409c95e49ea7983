import type * as k8s from '@kubernetes/client-node';
import type { Wire } from './meta.ts';

export type Ingress = Wire<k8s.V1Ingress>;
export type NetworkPolicy = Wire<k8s.V1NetworkPolicy>;
