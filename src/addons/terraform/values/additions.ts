// What every API server adds to a Pod, and its readers would rather not see.
import { isDeepStrictEqual } from 'node:util';
import type { Pod, PodSpec, Volume } from '../../../kube/manifest/kinds.ts';

const DEFAULT_TOLERATIONS = ['not-ready', 'unreachable'].map((taint) => ({
  key: `node.kubernetes.io/${taint}`,
  operator: 'Exists',
  effect: 'NoExecute',
  tolerationSeconds: 300,
}));

/** A copy without the token's volume, which data sources know by its name alone, as HashiCorp's do. */
export function withoutTokenVolume(pod: Pod): Pod {
  const legacy = `${pod.spec?.serviceAccountName || 'default'}-token-`;
  const isLegacy = (name: string): boolean => /^[a-z0-9]{5}/.test(name.split(legacy)[1] ?? '');
  return withoutVolume(pod, (name) => name.startsWith('kube-api-access') || isLegacy(name));
}

/** A copy as its author may have written it. Here a volume of the author's must not be lost for its name. */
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

/** Takes out the first volume with such a name, and the first such mount of each container. */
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

/** Whether a label or an annotation is one of Kubernetes' own. */
export function isInternalKey(key: string): boolean {
  const [prefix = ''] = key.split('/');
  return (
    /(^|\.)(kubernetes|k8s)\.io$/.test(prefix) && !['app.kubernetes.io', 'service.beta.kubernetes.io'].includes(prefix)
  );
}
