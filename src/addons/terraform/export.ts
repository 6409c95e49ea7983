// `lxpod terraform export`: turns Pods into the shortest configuration that creates them.
import { isDeepStrictEqual } from 'node:util';
import { stringifyJson } from '../../base/json.ts';
import type { Pod } from '../../kube/types/core.ts';
import { LAST_APPLIED_ANNOTATION } from '../../kube/types/meta.ts';
import { type HclBlock, quote, renderBlock } from './hcl.ts';
import { expandPod, flatten } from './model/convert.ts';
import { type AttributeMapping, type Mapping, RESOURCE_MAPPINGS } from './model/mapping.ts';
import { withDefaults, withoutAdmissionDefaults } from './model/normalize.ts';
import { blocksOf, type Path, type Value, valueAt, type Values } from './plugin/values.ts';

/** These are written first in their block. The other attributes keep the schema's order. */
const LEADING = ['name', 'generate_name', 'namespace', 'image', 'command', 'args', 'init_container', 'container'];

/** Returns HCL with one `kubernetes_pod` resource for each Pod. The Pods must be valid. */
export function exportPods(pods: readonly Pod[]): string {
  const labels = new Set<string>();
  const resources = pods.map((pod) => {
    const { name, generateName } = pod.metadata ?? {};
    const stem = (name ?? generateName ?? '')
      .replace(/-$/, '')
      .replace(/\W/g, '_')
      .replace(/^(?=\d)/, 'pod_');
    let label = stem;
    for (let count = 2; labels.has(label); count++) label = `${stem}_${count}`;
    labels.add(label);
    return toHclBlock(`resource "kubernetes_pod" ${quote(label)}`, RESOURCE_MAPPINGS, minimalConfig(pod));
  });
  return resources.map((resource) => `${renderBlock(resource).join('\n')}\n`).join('\n');
}

/** Describes the parts of a Pod that a configuration can't express. */
export function exportWarnings({ metadata = {}, spec }: Pod): string[] {
  const lost = {
    finalizers: metadata.finalizers,
    ownerReferences: metadata.ownerReferences,
    ephemeralContainers: spec?.ephemeralContainers,
  };
  const warnings = Object.entries(lost).flatMap(([field, list]) => (list?.length ? [`its ${field} are left out`] : []));
  const text = stringifyJson([metadata.annotations, spec]);
  return text === text.normalize()
    ? warnings
    : [...warnings, "Terraform will change some of its text to Unicode's composed form"];
}

export function minimalConfig(original: Pod): Values {
  const pod = withDefaults(withoutAdmissionDefaults(original));
  const { metadata = {}, spec } = pod;
  if (metadata.name) delete metadata.generateName;
  delete metadata.annotations?.[LAST_APPLIED_ANNOTATION];
  // In a Pod that was read from an API server, admission or the scheduler most likely set these fields.
  if (metadata.uid && spec) {
    delete spec.nodeName;
    if (spec.priority === 0) delete spec.priority;
    if (spec.preemptionPolicy === 'PreemptLowerPriority') delete spec.preemptionPolicy;
    if (spec.serviceAccountName === 'default') spec.serviceAccountName = spec.serviceAccount = undefined;
  }
  return withoutDefaults(configView(pod));
}

function configView(pod: Pod): Values {
  return flatten(RESOURCE_MAPPINGS, withDefaults(pod), 'config');
}

/** Unsets each attribute that defaulting would restore. All occurrences of an attribute are tried in one pass. */
function withoutDefaults(config: Values): Values {
  const occurrences = new Map<AttributeMapping, { block: Values; path: Path }[]>();
  const collect = (mappings: readonly Mapping[], block: Values, parentPath: Path): void => {
    for (const mapping of mappings) {
      const { name, children } = mapping;
      const path = [...parentPath, name];
      if (children) blocksOf(block, name).forEach((child, at) => collect(children, child, [...path, at]));
      else if (mapping.isComputed) block[name] = null;
      else if (mapping.isRequired) block[name] ??= '';
      else if (block[name] !== null && mapping.preset === undefined) {
        if (!occurrences.has(mapping)) occurrences.set(mapping, []);
        occurrences.get(mapping)?.push({ block, path });
      }
    }
  };
  collect(RESOURCE_MAPPINGS, config, []);
  for (const [{ name }, found] of occurrences) {
    const written = found.map(({ block }) => block[name] ?? null);
    for (const { block } of found) block[name] = null;
    const defaults = configView(expandPod(config).pod);
    for (const [at, { block, path }] of found.entries()) {
      if (!isDeepStrictEqual(valueAt(defaults, path), written[at])) block[name] = written[at] ?? null;
    }
  }
  return config;
}

function toHclBlock(header: string, mappings: readonly Mapping[], values: Values): HclBlock {
  const rank = ({ name }: Mapping): number => (LEADING.includes(name) ? LEADING.indexOf(name) : LEADING.length);
  const attributes: [string, Value][] = [];
  const blocks: HclBlock[] = [];
  for (const { name, children } of mappings.toSorted((a, b) => rank(a) - rank(b))) {
    const value = values[name] ?? null;
    if (children) blocks.push(...blocksOf(values, name).map((block) => toHclBlock(name, children, block)));
    else if (value !== null) attributes.push([name, value]);
  }
  return { header, attributes, blocks };
}
