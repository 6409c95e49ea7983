import type * as k8s from '@kubernetes/client-node';

/** A type of Kubernetes' client as it is in JSON, where times are text. */
export type Wire<T> = T extends Date ? string : T extends object ? { [Key in keyof T]: Wire<T[Key]> } : T;

export type ObjectMeta = Wire<k8s.V1ObjectMeta>;
export type Pod = Wire<k8s.V1Pod>;
export type ConfigMap = Wire<k8s.V1ConfigMap>;
export type Secret = Wire<k8s.V1Secret>;

/** What every object of the API has. */
export interface KubeObject {
  apiVersion?: string;
  kind?: string;
  metadata?: ObjectMeta;
}
