import type * as k8s from '@kubernetes/client-node';
import { namespacedType, type Wire } from './meta.ts';

export type Ingress = Wire<k8s.V1Ingress>;
export type NetworkPolicy = Wire<k8s.V1NetworkPolicy>;
export type NetworkPolicyPeer = Wire<k8s.V1NetworkPolicyPeer>;
export type NetworkPolicyPort = Wire<k8s.V1NetworkPolicyPort>;

export const NETWORK_POLICIES = namespacedType<NetworkPolicy>(
  'networking.k8s.io/v1',
  'NetworkPolicy',
  'networkpolicies',
);
