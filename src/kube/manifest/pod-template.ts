import type { Field } from './field.ts';
import type { JsonObject } from './json.ts';
import type { KubeObject, PodTemplateSpec } from './kinds.ts';

const IN_SPEC = ['spec', 'template'];
const TEMPLATE_PATHS = new Map<string | undefined, { apiVersion: string; path: readonly string[] }>([
  ['Pod', { apiVersion: 'v1', path: [] }],
  ['PodTemplate', { apiVersion: 'v1', path: ['template'] }],
  ['ReplicationController', { apiVersion: 'v1', path: IN_SPEC }],
  ['DaemonSet', { apiVersion: 'apps/v1', path: IN_SPEC }],
  ['Deployment', { apiVersion: 'apps/v1', path: IN_SPEC }],
  ['ReplicaSet', { apiVersion: 'apps/v1', path: IN_SPEC }],
  ['StatefulSet', { apiVersion: 'apps/v1', path: IN_SPEC }],
  ['Job', { apiVersion: 'batch/v1', path: IN_SPEC }],
  ['CronJob', { apiVersion: 'batch/v1', path: ['spec', 'jobTemplate', ...IN_SPEC] }],
]);

/** The metadata and spec of the Pods that a decoded object stands for: a Pod itself, or a template. */
export function getPodTemplate(object: Field<KubeObject>): Field<PodTemplateSpec> | undefined {
  const location = TEMPLATE_PATHS.get(object.value.kind);
  if (!location || location.apiVersion !== object.value.apiVersion) return undefined;
  let template: Field | undefined = object;
  for (const key of location.path) template = (template as Field<JsonObject> | undefined)?.get(key);
  return template as Field<PodTemplateSpec> | undefined;
}
