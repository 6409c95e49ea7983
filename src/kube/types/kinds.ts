import type * as k8s from '@kubernetes/client-node';
import type { JsonNumber } from '../../base/json.ts';

/** Kubernetes' client puts an underscore before the names that some languages reserve, such as `from`. */
type WireKey<Key> = Key extends `_${infer Name}` ? Name : Key;

/** The int64 fields that validation doesn't bound, and that lxpod computes with. Each may hold a bigint. */
type Int64Key =
  | 'activeDeadlineSeconds'
  | 'deletionGracePeriodSeconds'
  | 'gracePeriodSeconds'
  | 'revision'
  | 'seconds'
  | 'startingDeadlineSeconds'
  | 'terminationGracePeriodSeconds'
  | 'tolerationSeconds';
type Widened<T> = T extends number ? JsonNumber : T;

/** A type of Kubernetes' client as it is in JSON, where times are text. */
export type Wire<T> = T extends Date
  ? string
  : T extends (infer Item)[]
    ? Wire<Item>[]
    : T extends object
      ? { [Key in keyof T as WireKey<Key>]: Key extends Int64Key ? Widened<T[Key]> : Wire<T[Key]> }
      : T;

/** What every object of the API has. */
export interface KubeObject {
  apiVersion?: string;
  kind?: string;
  metadata?: ObjectMeta;
}

export type ObjectMeta = Wire<k8s.V1ObjectMeta>;
export type LabelSelector = Wire<k8s.V1LabelSelector>;
export type Pod = Wire<k8s.V1Pod>;
export type PodSpec = Wire<k8s.V1PodSpec>;
export type PodTemplate = Wire<k8s.V1PodTemplate>;
export type PodTemplateSpec = Wire<k8s.V1PodTemplateSpec>;
export type Container = Wire<k8s.V1Container>;
export type Probe = Wire<k8s.V1Probe>;
export type Volume = Wire<k8s.V1Volume>;
export type ResourceRequirements = Wire<k8s.V1ResourceRequirements>;
export type ConfigMap = Wire<k8s.V1ConfigMap>;
export type Secret = Wire<k8s.V1Secret>;
export type Service = Wire<k8s.V1Service>;
export type ServiceSpec = Wire<k8s.V1ServiceSpec>;
export type Namespace = Wire<k8s.V1Namespace>;
export type PersistentVolume = Wire<k8s.V1PersistentVolume>;
export type PersistentVolumeSpec = Wire<k8s.V1PersistentVolumeSpec>;
export type PersistentVolumeClaim = Wire<k8s.V1PersistentVolumeClaim>;
export type PersistentVolumeClaimSpec = Wire<k8s.V1PersistentVolumeClaimSpec>;
export type LimitRange = Wire<k8s.V1LimitRange>;
export type ReplicationController = Wire<k8s.V1ReplicationController>;
export type ReplicaSet = Wire<k8s.V1ReplicaSet>;
export type Deployment = Wire<k8s.V1Deployment>;
export type DaemonSet = Wire<k8s.V1DaemonSet>;
export type StatefulSet = Wire<k8s.V1StatefulSet>;
export type Job = Wire<k8s.V1Job>;
export type JobSpec = Wire<k8s.V1JobSpec>;
export type CronJob = Wire<k8s.V1CronJob>;
export type Ingress = Wire<k8s.V1Ingress>;
export type NetworkPolicy = Wire<k8s.V1NetworkPolicy>;
export type CustomResourceDefinition = Wire<k8s.V1CustomResourceDefinition>;

/** Quantities by resource name, as in a container's `limits`. */
export type ResourceList = Record<string, string>;

/** The type of a field that is set, or of its items if it is a list. */
export type Part<T, Key extends keyof NonNullable<T>> =
  NonNullable<NonNullable<T>[Key]> extends (infer Item)[] ? Item : NonNullable<NonNullable<T>[Key]>;
