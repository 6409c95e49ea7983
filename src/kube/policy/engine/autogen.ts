// What autogen, which applies a policy for Pods to their controllers, has in common for all kinds of policy.
import { isObject } from '../../../base/json.ts';

const IN_SPEC = ['spec', 'template'];

/** The Pod controllers by kind, each with its API group and the path of its Pod template. */
export const POD_CONTROLLERS = new Map([
  ['DaemonSet', { group: 'apps', path: IN_SPEC }],
  ['Deployment', { group: 'apps', path: IN_SPEC }],
  ['ReplicaSet', { group: 'apps', path: IN_SPEC }],
  ['StatefulSet', { group: 'apps', path: IN_SPEC }],
  ['ReplicationController', { group: '', path: IN_SPEC }],
  ['Job', { group: 'batch', path: IN_SPEC }],
  ['CronJob', { group: 'batch', path: ['spec', 'jobTemplate', ...IN_SPEC] }],
]);

/** Returns the path of the Pod template in an object of this kind. The path is empty for a Pod. */
export function templatePath(kind: string): readonly string[] | undefined {
  return kind === 'Pod' ? [] : POD_CONTROLLERS.get(kind)?.path;
}

/** Whether `name` is the rule `written`, or one that autogen derived from it. */
export function isSameRule(written: string, name: string): boolean {
  return ['', 'autogen-', 'autogen-cronjob-'].some((prefix) => name === prefix + written);
}

/** Returns a copy of a JSON value with every string and key changed. */
export function mapStrings<T>(value: T, change: (text: string) => string): T {
  if (typeof value === 'string') return change(value) as T;
  if (Array.isArray(value)) return value.map((item: unknown) => mapStrings(item, change)) as T;
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, each]) => [change(key), mapStrings(each, change)])) as T;
}
