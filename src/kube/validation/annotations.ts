// Validates the annotations under `lxpod.io/`, and catches misspellings of them. Kubernetes accepts any annotation, so
// without this check a mistyped `keep-root` would silently keep nothing.
import { posix } from 'node:path';
import { errorMessage } from '../../base/errors.ts';
import { formatValue, getOwn } from '../../base/json.ts';
import { Field, type FieldError } from '../machinery/field.ts';
import { parseInterfaces } from '../machinery/interfaces.ts';
import { allContainers, getPodTemplate } from '../machinery/pod.ts';
import type { AddonKind } from '../machinery/schema/catalog.ts';
import { editDistance, findClosest } from '../machinery/suggest.ts';
import type { StatefulSet } from '../types/apps.ts';
import type { CronJob } from '../types/batch.ts';
import type { PodSpec, PodTemplateSpec } from '../types/core.ts';
import {
  INTERFACES_ANNOTATION,
  KEEP_ROOT_ANNOTATION,
  NESTING_ANNOTATION,
  PROFILES_ANNOTATION,
  UNSHIFTED_ANNOTATION,
  WAIT_FOR_BOOT_ANNOTATION,
} from '../types/lxpod.ts';
import type { KubeObject, ObjectMeta } from '../types/meta.ts';

const PREFIX = 'lxpod.io';

interface Annotation {
  /** Whether users set it on a Pod. lxpod writes the other annotations itself. */
  readonly isPodSetting?: boolean;
  /** Whether it takes only "true" and "false". */
  readonly isBoolean?: boolean;
  /** Throws if the value is invalid. */
  readonly parse?: (value: string) => unknown;
}

/** Every annotation that lxpod reads or writes under its prefix. Any other is rejected. */
const ANNOTATIONS: Readonly<Record<string, Annotation>> = {
  [INTERFACES_ANNOTATION]: { isPodSetting: true, parse: parseInterfaces },
  [KEEP_ROOT_ANNOTATION]: { isPodSetting: true, isBoolean: true },
  [NESTING_ANNOTATION]: { isPodSetting: true, isBoolean: true },
  [PROFILES_ANNOTATION]: { isPodSetting: true },
  [UNSHIFTED_ANNOTATION]: { isPodSetting: true },
  [WAIT_FOR_BOOT_ANNOTATION]: { isPodSetting: true, isBoolean: true },
  'lxpod.io/author': {},
  'lxpod.io/claim': {},
  'lxpod.io/generated-for': {},
  'lxpod.io/hold': {},
  'lxpod.io/mac-seed': {},
  'lxpod.io/pool': {},
  'lxpod.io/root-instance': {},
  'lxpod.io/root-of-pod': {},
  'lxpod.io/run': {},
};
const POD_SETTINGS = Object.keys(ANNOTATIONS).filter((key) => ANNOTATIONS[key]?.isPodSetting);

type MetadataField = Field<ObjectMeta | undefined>;
type StringMapField = Field<Record<string, string> | undefined>;

/** Validates the annotations of a decoded object and of its templates. */
export function validateLxpodAnnotations(object: KubeObject, addon?: AddonKind): FieldError[] {
  const root = new Field(object);
  const template = getPodTemplate(root);
  const allMetadata = [root.at('metadata'), ...templateMetadata(root)];
  for (const metadata of allMetadata) validateKeysAndValues(metadata.at('annotations'));
  if (template) validatePlacement(allMetadata, template.at('metadata'));
  if (template) validateUnshiftedMounts(template);
  return [...root.errors, ...validateAddonAnnotations(object, addon)];
}

/** Checks the annotations that an object of an add-on's kind passes on to its Pods. */
export function validateAddonAnnotations(object: KubeObject, addon: AddonKind | undefined): FieldError[] {
  const spec = new Field(object as { spec?: Record<string, StringMapField['value']> }).at('spec');
  for (const key of addon?.podAnnotationKeys ?? []) validateKeysAndValues(spec.at(key));
  return spec.errors;
}

/**
 * Refuses a change to one of lxpod's annotations in a write to `status`. They can grant privileges, and Pod Security and
 * most policies don't look at such a write.
 */
export function validateStatusAnnotations(object: Field<KubeObject>, old: KubeObject): void {
  const annotations = object.at('metadata').at('annotations');
  for (const key of Object.keys(ANNOTATIONS))
    if (getOwn(annotations.value, key) !== getOwn(old.metadata?.annotations, key))
      annotations.entry(key).forbidden('may not be changed through the status subresource');
}

/** Parses a boolean annotation such as `keep-root`. Returns a problem if the value is not "true" or "false". */
export function readSwitch(value = 'false'): boolean | { problem: string } {
  if (value === 'true' || value === 'false') return value === 'true';
  const word = value.trim();
  const synonym = /^(?:y|yes|on|1|t|enabled?)$/i.test(word)
    ? 'true'
    : /^(?:n|no|off|0|f|disabled?)$/i.test(word) && 'false';
  const intended = synonym || findClosest(word, ['true', 'false']);
  return { problem: `must be "true" or "false"${intended ? `; did you mean "${intended}"?` : ''}` };
}

function templateMetadata(root: Field<KubeObject>): MetadataField[] {
  const { apiVersion, kind } = root.value;
  const template = getPodTemplate(root);
  if (!template) return [];
  const pvcs = kind === 'StatefulSet' ? (root as Field<StatefulSet>).at('spec').list('volumeClaimTemplates') : [];
  const volumes = template.at('spec').list('volumes');
  return [
    ...(apiVersion === 'v1' && kind === 'Pod' ? [] : [template.at('metadata')]),
    ...(kind === 'CronJob' ? [(root as Field<CronJob>).at('spec').at('jobTemplate').at('metadata')] : []),
    ...pvcs.map((pvc) => pvc.at('metadata')),
    ...volumes.map((volume) => volume.at('ephemeral').at('volumeClaimTemplate').at('metadata')),
  ];
}

function validateKeysAndValues(annotations: StringMapField): void {
  for (const annotation of annotations.entries()) {
    const { key, value } = annotation;
    const known = getOwn(ANNOTATIONS, key);
    if (known) {
      // A value that is not a string has already been reported, by decoding or by the schema.
      const setting = known.isBoolean && typeof value === 'string' && readSwitch(value);
      if (typeof setting === 'object') annotation.invalid(setting.problem);
      try {
        if (typeof value === 'string') known.parse?.(value);
      } catch (error) {
        annotation.invalid(errorMessage(error));
      }
      continue;
    }
    const hasPrefix = key.toLowerCase().startsWith(`${PREFIX}/`);
    const intended =
      findIntendedKey(key, POD_SETTINGS) ?? (hasPrefix ? findIntendedKey(key, Object.keys(ANNOTATIONS)) : undefined);
    if (!intended && !hasPrefix) continue;
    const advice = intended
      ? `did you mean "${intended}"?`
      : `a Pod can have ${POD_SETTINGS.map(formatValue).join(', ')}`;
    annotation.with(key).invalid(`lxpod has no such annotation; ${advice}`);
  }
}

/**
 * A Pod setting works only in the Pod's annotations. It may also appear elsewhere, because tools such as kustomize copy
 * annotations everywhere, but only with the same value as on the Pod.
 */
function validatePlacement(allMetadata: readonly MetadataField[], pod: MetadataField): void {
  const effective = pod.at('annotations');
  for (const map of allMetadata.flatMap((metadata) => [metadata.at('annotations'), metadata.at('labels')])) {
    for (const key of POD_SETTINGS) {
      const value = getOwn(map.value, key);
      if (value === undefined || value === getOwn(effective.value, key)) continue;
      map.entry(key).with(key).invalid(`has no effect here; put it in ${effective.name}`);
    }
  }
}

/** A mount that a mistyped path misses would be shifted, and the container's root user would write as the host's. */
function validateUnshiftedMounts(template: Field<PodTemplateSpec>): void {
  const annotation = template.at('metadata').at('annotations').entry(UNSHIFTED_ANNOTATION);
  // Under kubelet, the runtime has the annotations without the containers.
  if (typeof annotation.value !== 'string' || !template.value.spec?.containers?.length) return;
  const mounts = allContainers(template.at('spec') as Field<PodSpec>).flatMap((each) => each.list('volumeMounts'));
  const mounted = new Set(mounts.map(({ value }) => posix.resolve('/', value.mountPath ?? '')));
  for (const path of annotation.value.split(',').map((each) => each.trim()))
    if (path && !mounted.has(posix.resolve('/', path)))
      annotation.with(path).invalid('no container has this mountPath');
}

/** Returns the key of which `typed` is a misspelling. Beyond one edit, its prefix and name must each be close. */
function findIntendedKey(typed: string, keys: readonly string[]): string | undefined {
  const adjacent = keys.find((key) => Math.abs(key.length - typed.length) <= 1 && editDistance(typed, key) <= 1);
  if (adjacent) return adjacent;
  const [, prefix, name = ''] = /^([^/]+)\/(.+)$/.exec(typed) ?? /^(lxpod(?:\.io)?)[._-](.+)$/i.exec(typed) ?? [];
  if (prefix === undefined || !isNearPrefix(prefix.toLowerCase())) return undefined;
  const names = keys.map((key) => key.slice(PREFIX.length + 1));
  const found = findClosest(name, names);
  return found && `${PREFIX}/${found}`;
}

/** Matches `lxpod.oi`, `lxpod`, `lxpod.dev` and `io.lxpod`, but not a foreign domain such as `lxpod.example.com`. */
function isNearPrefix(prefix: string): boolean {
  if (/(?:^|\.)lxpod(?:\.[a-z]+)?$/.test(prefix)) return true;
  return prefix.length <= PREFIX.length + 1 && [PREFIX, 'lxpod'].some((ours) => editDistance(prefix, ours) <= 1);
}
