// The annotations under `lxpod.io/`, and the check that a key or a value is not a slip for one of them. Kubernetes
// accepts any annotation, so without the check a mistyped `keep-root` would silently keep nothing.
import { REDIS_GROUP, REDIS_KIND } from '../../addons/redis/api/definition.ts';
import type { RedisCluster } from '../../addons/redis/api/types.ts';
import type { Fault } from './fault.ts';
import { Field } from './field.ts';
import { own, show } from './json.ts';
import type { CronJob, KubeObject, ObjectMeta, StatefulSet } from './kinds.ts';
import { editsBetween, nearest } from './nearest.ts';
import { podTemplateOf } from './pod-template.ts';

const PREFIX = 'lxpod.io';

export const KEEP_ROOT = 'lxpod.io/keep-root';
export const NESTING = 'lxpod.io/nesting';
export const PROFILES = 'lxpod.io/profiles';

interface Annotation {
  /** Whether users put it on a Pod. lxpod writes the others itself. */
  readonly isPodSetting?: boolean;
  /** Whether it takes only "true" and "false". */
  readonly isSwitch?: boolean;
}

/** Every annotation that lxpod reads or writes under its prefix. Any other is refused. */
const ANNOTATIONS: Readonly<Record<string, Annotation>> = {
  [KEEP_ROOT]: { isPodSetting: true, isSwitch: true },
  [NESTING]: { isPodSetting: true, isSwitch: true },
  [PROFILES]: { isPodSetting: true },
  'lxpod.io/author': {},
  'lxpod.io/claim': {},
  'lxpod.io/generated-for': {},
  'lxpod.io/hold': {},
  'lxpod.io/pool': {},
  'lxpod.io/root-instance': {},
  'lxpod.io/root-of-pod': {},
  'lxpod.io/run': {},
};
const POD_SETTINGS = Object.keys(ANNOTATIONS).filter((key) => ANNOTATIONS[key]?.isPodSetting);

type TextMap = Field<Record<string, string> | undefined>;

/** The mistakes in a decoded object's annotations and those of its templates. */
export function annotationFaults(object: KubeObject): Fault[] {
  const root = new Field(object);
  const template = podTemplateOf(root);
  const holders = [root.at('metadata'), ...innerMetadata(root)];
  for (const metadata of holders) checkMap(metadata.at('annotations'));
  if (template) checkPlacement(holders, template.at('metadata'));
  if (object.kind === REDIS_KIND && object.apiVersion?.startsWith(`${REDIS_GROUP}/`)) {
    const spec = (root as Field<RedisCluster>).at('spec');
    for (const key of ['podAnnotations', 'redisEnterprisePodAnnotations'] as const) checkMap(spec.at(key));
  }
  return root.faults;
}

/** Whether a switch such as `keep-root` is on, or why its value is neither "true" nor "false". */
export function readSwitch(value = 'false'): boolean | { problem: string } {
  if (value === 'true' || value === 'false') return value === 'true';
  const word = value.trim();
  const synonym = /^(?:y|yes|on|1|t|enabled?)$/i.test(word)
    ? 'true'
    : /^(?:n|no|off|0|f|disabled?)$/i.test(word) && 'false';
  const meant = synonym || nearest(word, ['true', 'false']);
  return { problem: `must be "true" or "false"${meant ? `; did you mean "${meant}"?` : ''}` };
}

/** The metadata of the templates in an object. */
function innerMetadata(root: Field<KubeObject>): Field<ObjectMeta | undefined>[] {
  const { apiVersion, kind } = root.value;
  const template = podTemplateOf(root);
  if (!template) return [];
  const claims = kind === 'StatefulSet' ? (root as Field<StatefulSet>).at('spec').list('volumeClaimTemplates') : [];
  const ephemeral = template
    .at('spec')
    .list('volumes')
    .map((volume) => volume.at('ephemeral').at('volumeClaimTemplate').at('metadata'));
  return [
    ...(apiVersion === 'v1' && kind === 'Pod' ? [] : [template.at('metadata')]),
    ...(kind === 'CronJob' ? [(root as Field<CronJob>).at('spec').at('jobTemplate').at('metadata')] : []),
    ...claims.map((claim) => claim.at('metadata')),
    ...ephemeral,
  ];
}

function checkMap(annotations: TextMap): void {
  for (const annotation of annotations.entries()) {
    const { key, value } = annotation;
    const known = own(ANNOTATIONS, key);
    if (known) {
      // The schema's check reports a value that is not text.
      const setting = known.isSwitch && typeof value === 'string' && readSwitch(value);
      if (typeof setting === 'object') annotation.invalid(setting.problem);
      continue;
    }
    const isOurs = key.toLowerCase().startsWith(`${PREFIX}/`);
    const meant = meantKey(key, POD_SETTINGS) ?? (isOurs ? meantKey(key, Object.keys(ANNOTATIONS)) : undefined);
    if (!meant && !isOurs) continue;
    const advice = meant ? `did you mean "${meant}"?` : `a Pod can have ${POD_SETTINGS.map(show).join(', ')}`;
    annotation.with(key).invalid(`lxpod has no such annotation; ${advice}`);
  }
}

/**
 * A setting works only among the Pod's annotations. It may stand elsewhere too, as tools such as kustomize put the
 * same annotations everywhere, but not with a value that the Pod lacks.
 */
function checkPlacement(holders: readonly Field<ObjectMeta | undefined>[], pod: Field<ObjectMeta | undefined>): void {
  const effective = pod.at('annotations');
  for (const map of holders.flatMap((metadata) => [metadata.at('annotations'), metadata.at('labels')])) {
    for (const key of POD_SETTINGS) {
      const value = own(map.value, key);
      if (value === undefined || value === own(effective.value, key)) continue;
      map.entry(key).with(key).invalid(`has no effect here; put it in ${effective.name}`);
    }
  }
}

/** The one of `keys` that `typed` is a slip for. Beyond one slip, both its prefix and its name must be close. */
function meantKey(typed: string, keys: readonly string[]): string | undefined {
  const adjacent = keys.find((key) => Math.abs(key.length - typed.length) <= 1 && editsBetween(typed, key) <= 1);
  if (adjacent) return adjacent;
  const [, prefix, name = ''] = /^([^/]+)\/(.+)$/.exec(typed) ?? /^(lxpod(?:\.io)?)[._-](.+)$/i.exec(typed) ?? [];
  if (prefix === undefined || !isNearPrefix(prefix.toLowerCase())) return undefined;
  const found = nearest(
    name,
    keys.map((key) => key.slice(PREFIX.length + 1)),
  );
  return found && `${PREFIX}/${found}`;
}

/** Such as `lxpod.oi`, `lxpod`, `lxpod.dev` and `io.lxpod`, but not another's domain, such as `lxpod.example.com`. */
function isNearPrefix(prefix: string): boolean {
  if (/(?:^|\.)lxpod(?:\.[a-z]+)?$/.test(prefix)) return true;
  return prefix.length <= PREFIX.length + 1 && [PREFIX, 'lxpod'].some((ours) => editsBetween(prefix, ours) <= 1);
}
