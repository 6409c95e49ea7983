import type * as k8s from '@kubernetes/client-node';
import { type KubeObject, namespacedType, type Wire } from './meta.ts';

export type Ingress = Wire<k8s.V1Ingress>;
export type NetworkPolicy = Wire<k8s.V1NetworkPolicy>;
export type NetworkPolicyPeer = Wire<k8s.V1NetworkPolicyPeer>;
export type NetworkPolicyPort = Wire<k8s.V1NetworkPolicyPort>;
export type ServiceCidr = Wire<k8s.V1ServiceCIDR>;

/** The only ServiceCIDR. It shows the ranges that LXPOD_SERVICE_RANGE sets. */
export const DEFAULT_SERVICE_CIDR = 'kubernetes';
export const ONE_SERVICE_CIDR = 'cluster IPs come only from the ranges in LXPOD_SERVICE_RANGE';

export const NETWORK_POLICIES = namespacedType<NetworkPolicy>(
  'networking.k8s.io/v1',
  'NetworkPolicy',
  'networkpolicies',
);

/** Other API groups, such as Calico's, have a kind of the same name. */
export function isNetworkPolicy({ apiVersion, kind }: KubeObject): boolean {
  return apiVersion === NETWORK_POLICIES.apiVersion && kind === NETWORK_POLICIES.kind;
}
