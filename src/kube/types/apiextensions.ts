import type * as k8s from '@kubernetes/client-node';
import type { Wire } from './meta.ts';

export type CustomResourceDefinition = Wire<k8s.V1CustomResourceDefinition>;
export type WebhookConversion = Wire<k8s.V1WebhookConversion>;

/** The versions of ConversionReview that the API server can send. */
export const CONVERSION_REVIEW_VERSIONS: readonly string[] = ['v1', 'v1beta1'];

/** Keeps a deleted CRD until its custom resources are gone. */
export const CRD_CLEANUP_FINALIZER = 'customresourcecleanup.apiextensions.k8s.io';

/** A CRD in one of Kubernetes' own groups must say in this annotation where it was approved. */
export const API_APPROVAL_ANNOTATION = 'api-approved.kubernetes.io';

export function isProtectedGroup(group: string): boolean {
  return /(?:^|\.)(?:k8s|kubernetes)\.io$/.test(group);
}

/** Whether the CRD asks for a name that another kind in its group has. */
export function hasNameConflict({ status }: CustomResourceDefinition): boolean {
  return Boolean(status?.conditions?.some((each) => each.type === 'NamesAccepted' && each.status === 'False'));
}
