import { getOwn } from '../../../base/json.ts';
import type { Field } from '../../machinery/field.ts';
import { getQosClass } from '../../machinery/pod.ts';
import type { Container, Pod, PodSpec } from '../../types/core.ts';
import { firstDifference, forbidDifference, omit } from './immutable.ts';

const IMMUTABLE_SPEC_MESSAGE =
  'pod updates may not change fields other than `spec.containers[*].image`,`spec.initContainers[*].image`,' +
  '`spec.activeDeadlineSeconds`,`spec.tolerations` (only additions to existing tolerations),' +
  '`spec.terminationGracePeriodSeconds` (allow it to be set to 1 if it was previously negative)';

const IMMUTABLE_ANNOTATION =
  /^(?:container\.apparmor\.security\.beta\.kubernetes\.io\/|kubernetes\.io\/config\.mirror$)/;

export function validatePodUpdate(pod: Field<Pod>, old: Pod, subresource: string | undefined): void {
  const annotations = pod.at('metadata').at('annotations');
  for (const key of Object.keys({ ...old.metadata?.annotations, ...annotations.value })) {
    if (IMMUTABLE_ANNOTATION.test(key) && getOwn(annotations.value, key) !== getOwn(old.metadata?.annotations, key)) {
      annotations.entry(key).forbidden('may not be added, changed or removed');
    }
  }
  const spec = pod.get('spec');
  if (!spec || !old.spec || subresource === 'status') return;
  if (subresource === 'resize') validateResize(spec, old.spec);
  else if (subresource === 'ephemeralcontainers') validateEphemeralUpdate(spec, old.spec);
  else validateSpecUpdate(spec, old.spec);
}

function mapContainers(spec: PodSpec, change: (container: Container) => unknown): object {
  return { ...spec, containers: spec.containers.map(change), initContainers: spec.initContainers?.map(change) };
}

function validateSpecUpdate(spec: Field<PodSpec>, old: PodSpec): void {
  for (const key of ['containers', 'initContainers'] as const) {
    if (spec.value[key]?.length !== old[key]?.length)
      return spec.at(key).forbidden('pod updates may not add or remove containers');
  }
  if ((spec.value.activeDeadlineSeconds ?? Infinity) > (old.activeDeadlineSeconds ?? Infinity)) {
    return spec.at('activeDeadlineSeconds').invalid('must be less than or equal to previous value');
  }
  const [tolerations, before] = [spec.value, old].map((each) =>
    (each.tolerations ?? []).map((one) => omit(one, ['tolerationSeconds'])),
  );
  if (!before?.every((kept) => tolerations?.some((each) => !firstDifference(each, kept)))) {
    spec.at('tolerations').forbidden('existing toleration can not be modified except its tolerationSeconds');
  }
  for (const gate of spec.list('schedulingGates')) {
    if (!old.schedulingGates?.some(({ name }) => name === gate.value.name))
      gate.at('name').forbidden('only deletion is allowed');
  }
  if (old.schedulingGates) validateGatedPodUpdate(spec, old);
  const immutablePart = (each: PodSpec): object => ({
    ...mapContainers(each, (container) => omit(container, ['image'])),
    activeDeadlineSeconds: undefined,
    tolerations: undefined,
    schedulingGates: undefined,
    ...(old.schedulingGates && { nodeSelector: undefined, affinity: omit(each.affinity, ['nodeAffinity']) }),
  });
  forbidDifference(spec, [immutablePart(spec.value), immutablePart(old)], IMMUTABLE_SPEC_MESSAGE);
}

/** While a Pod has scheduling gates, its choice of nodes may be narrowed. */
function validateGatedPodUpdate(spec: Field<PodSpec>, old: PodSpec): void {
  if (Object.entries(old.nodeSelector ?? {}).some(([key, value]) => getOwn(spec.value.nodeSelector, key) !== value)) {
    spec.at('nodeSelector').invalid('only additions to spec.nodeSelector are allowed');
  }
  const before = old.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  if (!before) return;
  const affinity = spec.at('affinity').at('nodeAffinity');
  const terms = affinity.at('requiredDuringSchedulingIgnoredDuringExecution').at('nodeSelectorTerms');
  if (terms.value?.length !== before.length) return terms.invalid('terms may not be added or removed');
  for (const [index, term] of terms.items().entries()) {
    const changed = (['matchExpressions', 'matchFields'] as const).some((key) => {
      const kept = before[index]?.[key] ?? [];
      return firstDifference((term.value[key] ?? []).slice(0, kept.length), kept);
    });
    if (changed) term.invalid('only additions are allowed');
  }
}

function validateEphemeralUpdate(spec: Field<PodSpec>, old: PodSpec): void {
  for (const before of old.ephemeralContainers ?? []) {
    const after = spec.value.ephemeralContainers?.find(({ name }) => name === before.name);
    const problem = `existing ephemeral containers "${before.name}" may not be ${after ? 'changed' : 'removed'}`;
    if (firstDifference(after, before)) spec.at('ephemeralContainers').forbidden(problem);
  }
}

function validateSameContainers(spec: Field<PodSpec>, old: PodSpec): boolean {
  const earlier = spec.errors.length;
  for (const key of ['containers', 'initContainers'] as const) {
    const [containers, before = []] = [spec.list(key), old[key]];
    if (containers.length !== before.length) spec.at(key).forbidden(`${key} may not be added or removed on resize`);
    else
      for (const [index, container] of containers.entries())
        if (container.value.name !== before[index]?.name)
          container.at('name').forbidden(`${key} may not be renamed or reordered on resize`);
  }
  return spec.errors.length === earlier;
}

function validateResize(spec: Field<PodSpec>, old: PodSpec): void {
  if (spec.value.resources ?? old.resources) return spec.forbidden('pods with pod-level resources cannot be resized');
  if (!validateSameContainers(spec, old)) return;
  if (getQosClass(spec.value) !== getQosClass(old))
    spec.invalid('Pod QOS Class may not change as a result of resizing');
  for (const key of ['containers', 'initContainers'] as const) {
    for (const [index, container] of spec.list(key).entries()) {
      const before = old[key]?.[index]?.resources;
      const resources = container.at('resources');
      const isPlainInit = key === 'initContainers' && container.value.restartPolicy !== 'Always';
      if (isPlainInit && firstDifference(resources.value, before)) {
        spec.forbidden('resources for non-sidecar init containers are immutable');
      }
      for (const which of ['requests', 'limits'] as const) {
        if (Object.keys(before?.[which] ?? {}).some((name) => !getOwn(resources.value?.[which], name))) {
          resources.at(which).forbidden(`resource ${which} cannot be removed`);
        }
      }
    }
  }
  const immutablePart = (each: PodSpec): object =>
    mapContainers(each, ({ resources, ...container }) => ({
      ...omit(container, ['resizePolicy']),
      resources: {
        ...resources,
        requests: omit(resources?.requests, ['cpu', 'memory']),
        limits: omit(resources?.limits, ['cpu', 'memory']),
      },
    }));
  forbidDifference(spec, [immutablePart(spec.value), immutablePart(old)], 'only cpu and memory resources are mutable');
}
