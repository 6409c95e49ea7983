import type * as k8s from '@kubernetes/client-node';
import type { KubeObject, Status, Wire } from './meta.ts';

export const ADMISSION_REGISTRATION_GROUP = 'admissionregistration.k8s.io';
export const MUTATING_WEBHOOKS = `mutatingwebhookconfigurations.${ADMISSION_REGISTRATION_GROUP}`;
export const VALIDATING_WEBHOOKS = `validatingwebhookconfigurations.${ADMISSION_REGISTRATION_GROUP}`;

export const ADMISSION_REVIEW_VERSIONS = ['v1', 'v1beta1'];
export const MAX_WEBHOOK_TIMEOUT_SECONDS = 30;
/** The values of `sideEffects` with which a webhook can be called for a dry run. */
export const NO_SIDE_EFFECTS = ['None', 'NoneOnDryRun'];

/** Where a webhook is. A CRD's conversion webhook has the same fields. */
export type WebhookClientConfig = Wire<k8s.AdmissionregistrationV1WebhookClientConfig>;

/** A mutating webhook, or a validating one, which has no `reinvocationPolicy`. */
export type Webhook = Wire<k8s.V1MutatingWebhook>;

export type WebhookConfiguration = KubeObject & { webhooks?: Webhook[] };

export interface AdmissionResponse {
  readonly uid?: string;
  readonly allowed?: boolean;
  readonly status?: Status;
  /** In base64. */
  readonly patch?: string;
  readonly patchType?: string;
  readonly warnings?: readonly string[];
}
