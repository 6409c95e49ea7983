// The kinds that say who may do what.
import type * as k8s from '@kubernetes/client-node';
import type { Wire } from './kinds.ts';
import type { ResourceType } from './types.ts';

export type ServiceAccount = Wire<k8s.V1ServiceAccount>;
export type PolicyRule = Wire<k8s.V1PolicyRule>;
/** A Role has the fields of a ClusterRole, but for `aggregationRule`. */
export type Role = Wire<k8s.V1ClusterRole>;
export type RoleBinding = Wire<k8s.V1RoleBinding>;
export type Subject = Wire<k8s.RbacV1Subject>;
export type AccessReview = Wire<k8s.V1SubjectAccessReview>;
export type RulesReview = Wire<k8s.V1SelfSubjectRulesReview>;
export type TokenReview = Wire<k8s.V1TokenReview>;
export type TokenRequest = Omit<Wire<k8s.AuthenticationV1TokenRequest>, 'spec'> & {
  spec: Partial<k8s.V1TokenRequestSpec>;
};

export const RBAC_GROUP = 'rbac.authorization.k8s.io';

export const SERVICE_ACCOUNTS: ResourceType<ServiceAccount> = {
  apiVersion: 'v1',
  kind: 'ServiceAccount',
  plural: 'serviceaccounts',
  namespaced: true,
};

/** The account that every Namespace has, and that a Pod gets unless it names another. */
export const DEFAULT_SERVICE_ACCOUNT = 'default';

/** The life that a Pod's usual token asks for. The odd number tells the API to let it work for much longer. */
export const DEFAULT_TOKEN_SECONDS = 3607;
