// From Pods to the shortest configuration that makes them.
import { isDeepStrictEqual } from 'node:util';
import { stringifyJson } from '../../base/json.ts';
import type { Pod } from '../../kube/types/core.ts';
import { type HclBlock, quote, renderBlock } from './hcl.ts';
import { expandPod } from './model/expand.ts';
import { flatten } from './model/flatten.ts';
import { type AttributeMapping, type Mapping, RESOURCE_MAPPINGS } from './model/mapping.ts';
import { withDefaults, withoutAdmissionDefaults } from './model/normalize.ts';
import { blocksOf, type Path, valueAt, type Values } from './plugin/values.ts';

const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';
/** These come first in their blocks. The rest follow by name. */
const LEADING_ATTRIBUTES = [
  'name',
  'generate_name',
  'namespace',
  'image',
  'command',
  'args',
  'init_container',
  'container',
];

/** One `kubernetes_pod` for each of these valid Pods. */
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

/** What a configuration can't carry of a Pod, in words. */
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
  delete metadata.annotations?.[LAST_APPLIED];
  // In a Pod that a server has stored, these are most likely the server's.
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

/** Leaves out each attribute that comes back by itself. All the places of one attribute are tried at once. */
function withoutDefaults(config: Values): Values {
  const occurrences = new Map<AttributeMapping, { block: Values; path: Path }[]>();
  const collect = (mappings: readonly Mapping[], block: Values, parentPath: Path): void => {
    for (const mapping of mappings) {
      const path = [...parentPath, mapping.name];
      if (mapping.children)
        blocksOf(block, mapping.name).forEach((each, at) => collect(mapping.children, each, [...path, at]));
      else if (mapping.isComputed) block[mapping.name] = null;
      else if (mapping.isRequired) block[mapping.name] ??= '';
      else if (block[mapping.name] !== null && mapping.preset === undefined) {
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
  const rank = ({ name }: Mapping): number =>
    LEADING_ATTRIBUTES.includes(name) ? LEADING_ATTRIBUTES.indexOf(name) : LEADING_ATTRIBUTES.length;
  const ordered = mappings.toSorted((a, b) => rank(a) - rank(b));
  return {
    header,
    attributes: ordered.flatMap(({ name, children: inner }) => {
      const value = values[name] ?? null;
      return inner || value === null ? [] : [[name, value] as const];
    }),
    blocks: ordered.flatMap(({ name, children: inner }) =>
      inner ? blocksOf(values, name).map((each) => toHclBlock(name, inner, each)) : [],
    ),
  };
}
