import type * as k8s from '@kubernetes/client-node';
import type { Wire } from './meta.ts';

/** Where a webhook is. A CRD's conversion webhook has the same fields. */
export type WebhookClientConfig = Wire<k8s.AdmissionregistrationV1WebhookClientConfig>;
