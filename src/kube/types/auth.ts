// The groups rbac.authorization.k8s.io, authorization.k8s.io and authentication.k8s.io.
import type * as k8s from '@kubernetes/client-node';
import type { Wire } from './meta.ts';

export type PolicyRule = Wire<k8s.V1PolicyRule>;
/** A Role or a ClusterRole. They have the same fields, except for `aggregationRule`. */
export type Role = Wire<k8s.V1ClusterRole>;
export type RoleBinding = Wire<k8s.V1RoleBinding>;
export type Subject = Wire<k8s.RbacV1Subject>;
export type AccessReview = Wire<k8s.V1SubjectAccessReview>;
export type RulesReview = Wire<k8s.V1SelfSubjectRulesReview>;
export type TokenReview = Wire<k8s.V1TokenReview>;
export type TokenRequest = Omit<Wire<k8s.AuthenticationV1TokenRequest>, 'spec'> & {
  spec: Partial<k8s.V1TokenRequestSpec>;
};

/** Its members may do anything, whatever the stored roles say. */
export const MASTERS_GROUP = 'system:masters';

export const RBAC_GROUP = 'rbac.authorization.k8s.io';

/** While this annotation is `true`, each start restores the rules or subjects that a default role or binding has lost. */
export const AUTO_UPDATE = 'rbac.authorization.kubernetes.io/autoupdate';

/** The API groups whose kinds, such as TokenReview, are answered and never stored. */
export const REVIEW_GROUPS = ['authentication.k8s.io', 'authorization.k8s.io'];

export interface BoundObject {
  readonly name: string;
  readonly uid?: string;
}

/** The `kubernetes.io` claim of a ServiceAccount token: the objects that the token is bound to. */
export interface ServiceAccountClaims {
  readonly namespace: string;
  readonly serviceaccount: BoundObject;
  readonly pod?: BoundObject;
  readonly secret?: BoundObject;
  readonly node?: BoundObject;
}
