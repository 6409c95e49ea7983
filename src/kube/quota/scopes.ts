// The scopes of a ResourceQuota, which narrow it to some Pods or to some PVCs.
import { getOwn } from '../../base/json.ts';
import { getQosClass } from '../machinery/pod.ts';
import { matchesLabels } from '../machinery/selector.ts';
import type { PersistentVolumeClaim, Pod, ResourceQuota } from '../types/core.ts';
import type { KubeObject, Part } from '../types/meta.ts';

export type ScopeRequirement = Part<Part<ResourceQuota['spec'], 'scopeSelector'>, 'matchExpressions'>;

interface Scope {
  /** The only resource whose objects can be in the scope. */
  readonly resource: string;
  /** Which of the standard names of `spec.hard` a quota with this scope may have. */
  readonly names: RegExp;
  /** Whether an object is in the scope. Such a scope has only the operator `Exists`. */
  readonly has?: (object: never) => boolean;
  /** The classes that an object names, which a selector compares with its values. */
  readonly classes?: (object: never) => (string | undefined)[];
}

const COMPUTE = { resource: 'pods', names: /^(pods|(requests\.|limits\.)?(cpu|memory))$/ };

const hasDeadline = ({ spec }: Pod): boolean => spec?.activeDeadlineSeconds !== undefined;
const isBestEffort = ({ spec, status }: Pod): boolean =>
  (status?.qosClass ?? (spec && getQosClass(spec))) === 'BestEffort';

export const SCOPES: Readonly<Record<string, Scope>> = {
  Terminating: { ...COMPUTE, has: hasDeadline },
  NotTerminating: { ...COMPUTE, has: (pod) => !hasDeadline(pod) },
  BestEffort: { resource: 'pods', names: /^pods$/, has: isBestEffort },
  NotBestEffort: { ...COMPUTE, has: (pod) => !isBestEffort(pod) },
  CrossNamespacePodAffinity: { ...COMPUTE, has: hasCrossNamespaceAffinity },
  PriorityClass: { ...COMPUTE, classes: ({ spec }: Pod) => [spec?.priorityClassName] },
  VolumeAttributesClass: {
    resource: 'persistentvolumeclaims',
    names: /^(persistentvolumeclaims|requests\.storage)$/,
    classes: ({ spec, status }: PersistentVolumeClaim) => [
      spec?.volumeAttributesClassName,
      status?.currentVolumeAttributesClassName,
      status?.modifyVolumeStatus?.targetVolumeAttributesClassName,
    ],
  },
};

/** Whether an object of `resource` is in all of a quota's scopes. */
export function matchesScopes({ spec }: ResourceQuota, resource: string, object: KubeObject): boolean {
  const matches = ({ scopeName, operator, values }: ScopeRequirement): boolean => {
    const scope = getOwn(SCOPES, scopeName);
    if (scope?.resource !== resource) return false;
    if (scope.has) return scope.has(object as never);
    const labelSets = scope.classes?.(object as never).flatMap((name) => (name ? [{ name }] : [])) ?? [];
    const selector = [{ key: 'name', operator, values }];
    return labelSets.length === 0
      ? matchesLabels(selector, {})
      : labelSets.some((each) => matchesLabels(selector, each));
  };
  const listed = spec?.scopes?.map((scopeName) => ({ scopeName, operator: 'Exists' })) ?? [];
  return [...listed, ...(spec?.scopeSelector?.matchExpressions ?? [])].every(matches);
}

function hasCrossNamespaceAffinity({ spec }: Pod): boolean {
  return [spec?.affinity?.podAffinity, spec?.affinity?.podAntiAffinity]
    .flatMap((affinity) => [
      ...(affinity?.requiredDuringSchedulingIgnoredDuringExecution ?? []),
      ...(affinity?.preferredDuringSchedulingIgnoredDuringExecution ?? []).map((each) => each.podAffinityTerm),
    ])
    .some(({ namespaces = [], namespaceSelector }) => namespaces.length > 0 || namespaceSelector !== undefined);
}
