// From Pods to the shortest configuration that makes them.
import { isDeepStrictEqual } from 'node:util';
import { stringifyJson } from '../../kube/manifest/json-text.ts';
import type { Pod } from '../../kube/manifest/kinds.ts';
import { type HclBlock, quote, renderBlock } from './hcl.ts';
import { blocksOf, type Path, valueAt, type Values } from './plugin/values.ts';
import { asWritten } from './values/additions.ts';
import { withDefaults } from './values/canonical.ts';
import { toValues } from './values/from-pod.ts';
import { type Leaf, type Part, RESOURCE_PARTS } from './values/model.ts';
import { toPod } from './values/to-pod.ts';

const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';
/** These come first in their blocks. The rest follow by name. */
const LEADING = ['name', 'generate_name', 'namespace', 'image', 'command', 'args', 'init_container', 'container'];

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
    return blockFor(`resource "kubernetes_pod" ${quote(label)}`, RESOURCE_PARTS, configOf(pod));
  });
  return resources.map((resource) => `${renderBlock(resource).join('\n')}\n`).join('\n');
}

/** What a configuration can't carry of a Pod, in words. */
export function lossesOf({ metadata = {}, spec }: Pod): string[] {
  const lost = {
    finalizers: metadata.finalizers,
    ownerReferences: metadata.ownerReferences,
    ephemeralContainers: spec?.ephemeralContainers,
  };
  const losses = Object.entries(lost).flatMap(([field, list]) => (list?.length ? [`its ${field} are left out`] : []));
  const text = stringifyJson([metadata.annotations, spec]);
  return text === text.normalize()
    ? losses
    : [...losses, "Terraform will change some of its text to Unicode's composed form"];
}

export function configOf(original: Pod): Values {
  const pod = withDefaults(asWritten(original));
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
  return toValues(RESOURCE_PARTS, withDefaults(pod), 'config');
}

/** Leaves out each attribute that comes back by itself. All the places of one attribute are tried at once. */
function withoutDefaults(config: Values): Values {
  const places = new Map<Leaf, { block: Values; path: Path }[]>();
  const collect = (parts: readonly Part[], block: Values, above: Path): void => {
    for (const part of parts) {
      const path = [...above, part.name];
      if (part.parts) blocksOf(block, part.name).forEach((each, at) => collect(part.parts, each, [...path, at]));
      else if (part.isComputed) block[part.name] = null;
      else if (part.isRequired) block[part.name] ??= '';
      else if (block[part.name] !== null && part.preset === undefined) {
        if (!places.has(part)) places.set(part, []);
        places.get(part)?.push({ block, path });
      }
    }
  };
  collect(RESOURCE_PARTS, config, []);
  for (const [{ name }, found] of places) {
    const written = found.map(({ block }) => block[name] ?? null);
    for (const { block } of found) block[name] = null;
    const defaults = configView(toPod(config).pod);
    for (const [at, { block, path }] of found.entries()) {
      if (!isDeepStrictEqual(valueAt(defaults, path), written[at])) block[name] = written[at] ?? null;
    }
  }
  return config;
}

function blockFor(header: string, parts: readonly Part[], values: Values): HclBlock {
  const rank = ({ name }: Part): number => (LEADING.includes(name) ? LEADING.indexOf(name) : LEADING.length);
  const ordered = parts.toSorted((a, b) => rank(a) - rank(b));
  return {
    header,
    attributes: ordered.flatMap(({ name, parts: inner }) => {
      const value = values[name] ?? null;
      return inner || value === null ? [] : [[name, value] as const];
    }),
    blocks: ordered.flatMap(({ name, parts: inner }) =>
      inner ? blocksOf(values, name).map((each) => blockFor(name, inner, each)) : [],
    ),
  };
}
