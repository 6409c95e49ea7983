// Normalizes Pods, so that a plan shows a difference only where two Pods really differ.
import { isDeepStrictEqual } from 'node:util';

import { decode } from '../../../kube/machinery/decode/decode.ts';
import type { Pod, PodSpec, Volume } from '../../../kube/types/core.ts';
import { DEFAULT_TOLERATIONS } from '../../../kube/types/scheduling.ts';
import { blocksOf, type Values } from '../plugin/values.ts';
import { expandPod, flatten } from './convert.ts';
import { type BlockMapping, type Mapping, POD_SCHEMA, RESOURCE_MAPPINGS } from './mapping.ts';

/** Returns a copy with the API server's defaults and its canonical form of quantities. */
export function withDefaults(pod: Pod): Pod {
  return decode<Pod>(pod, { schema: POD_SCHEMA }).object;
}

/** Flattens a Pod with its defaults and implied values, and without empty blocks that have no effect. */
export function canonicalValues(pod: Pod): Values {
  return pruneEmptyBlocks(RESOURCE_MAPPINGS, flatten(RESOURCE_MAPPINGS, withDefaults(pod), 'state'));
}

export function canonicalPod(pod: Pod): Pod {
  return expandPod(canonicalValues(pod)).pod;
}

/** The values of a block that sets nothing. */
export function emptyBlock({ children }: BlockMapping): Values {
  return flatten(children, {}, 'state');
}

function pruneEmptyBlocks(mappings: readonly Mapping[], values: Values): Values {
  for (const mapping of mappings) {
    if (!mapping.children) continue;
    const blocks = blocksOf(values, mapping.name).map((each) => pruneEmptyBlocks(mapping.children, each));
    values[mapping.name] = blocks.filter((block) => !mapping.ifEmpty || !isDeepStrictEqual(block, emptyBlock(mapping)));
  }
  return values;
}

/** Returns a copy without the ServiceAccount token volume. Like HashiCorp's, data sources detect it by name alone. */
export function withoutTokenVolume(pod: Pod): Pod {
  const legacy = `${pod.spec?.serviceAccountName || 'default'}-token-`;
  const isLegacy = (name: string): boolean => /^[a-z0-9]{5}/.test(name.split(legacy)[1] ?? '');
  return withoutVolume(pod, (name) => name.startsWith('kube-api-access') || isLegacy(name));
}

/**
 * Returns a copy without what standard admission adds. The token volume is detected by its content too, so that a
 * user's volume with a similar name is kept.
 */
export function withoutAdmissionDefaults(stored: Pod): Pod {
  const token =
    stored.spec?.automountServiceAccountToken === false ? undefined : stored.spec?.volumes?.find(isTokenVolume);
  const pod = withoutVolume(stored, (name) => name === token?.name);
  const { spec } = pod;
  if (!spec) return pod;
  const tolerations = spec.tolerations?.filter(
    (each) => !DEFAULT_TOLERATIONS.some((one) => isDeepStrictEqual(each, one)),
  );
  const fromClasses: Partial<PodSpec> = {
    ...(spec.priorityClassName && { priority: undefined, preemptionPolicy: undefined }),
    ...(spec.runtimeClassName && { overhead: undefined }),
  };
  return { ...pod, spec: { ...spec, tolerations, ...fromClasses } };
}

function isTokenVolume({ name, projected }: Volume): boolean {
  return /^kube-api-access-[a-z0-9]{5}$/.test(name) && projected?.sources?.[0]?.serviceAccountToken?.path === 'token';
}

/** Removes the first volume whose name matches, and the first matching mount of each container. */
function withoutVolume(original: Pod, matches: (name: string) => boolean): Pod {
  const pod = structuredClone(original);
  const { volumes, containers = [], initContainers = [], ephemeralContainers = [] } = pod.spec ?? {};
  const mounts = [...containers, ...initContainers, ...ephemeralContainers].map(({ volumeMounts }) => volumeMounts);
  for (const list of [volumes, ...mounts]) {
    const at = list?.findIndex(({ name }) => matches(name)) ?? -1;
    if (at >= 0) list?.splice(at, 1);
  }
  return pod;
}

/** Whether a label or annotation key belongs to Kubernetes itself. */
export function isInternalKey(key: string): boolean {
  const [prefix = ''] = key.split('/');
  const isForUsers = prefix === 'app.kubernetes.io' || prefix === 'service.beta.kubernetes.io';
  return /(^|\.)(kubernetes|k8s)\.io$/.test(prefix) && !isForUsers;
}
