import { Field } from './field.ts';
import { type JsonObject, own } from './json.ts';
import type { KubeObject, PodTemplateSpec } from './kinds.ts';

const IN_SPEC = ['spec', 'template'];
const PATHS: Readonly<Record<string, readonly string[]>> = {
  'v1 Pod': [],
  'v1 PodTemplate': ['template'],
  'v1 ReplicationController': IN_SPEC,
  'apps/v1 DaemonSet': IN_SPEC,
  'apps/v1 Deployment': IN_SPEC,
  'apps/v1 ReplicaSet': IN_SPEC,
  'apps/v1 StatefulSet': IN_SPEC,
  'batch/v1 Job': IN_SPEC,
  'batch/v1 CronJob': ['spec', 'jobTemplate', ...IN_SPEC],
};

/** The metadata and spec of the Pods that a decoded object stands for: a Pod itself, or a template. */
export function podTemplateOf(object: Field<KubeObject>): Field<PodTemplateSpec> | undefined {
  const template = PATHS[`${object.value.apiVersion} ${object.value.kind}`]?.reduce<Field>(
    (parent, key) => new Field(own(parent.value as JsonObject | undefined, key), parent, key),
    object,
  );
  return template?.value ? (template as Field<PodTemplateSpec>) : undefined;
}
