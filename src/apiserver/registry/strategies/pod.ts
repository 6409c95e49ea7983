import { Field, type FieldError } from '../../../kube/machinery/field.ts';
import { getPodTemplate } from '../../../kube/machinery/pod.ts';
import { type Container, isPodTerminal, type Pod, type PodSpec } from '../../../kube/types/core.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { findUnsupportedFields, type UnsupportedField } from '../../../kube/validation/pod-fields.ts';
import type { Strategy } from './strategy.ts';

/** Checks for PodSpec fields that lxpod doesn't support, in a Pod or in a workload's Pod template. */
export const POD_TEMPLATE_CHECKS = {
  /** Ignores the fields that the stored object already has, so that it can always be updated and deleted. */
  validate(object: KubeObject, old: KubeObject | undefined): FieldError[] {
    const accepted = new Set(unsupportedFields(old ?? {}, 'refused').map(({ field }) => field));
    return unsupportedFields(object, 'refused').filter(({ field }) => !accepted.has(field));
  },

  warnings(object: KubeObject): string[] {
    return unsupportedFields(object, 'no-meaning').map(({ field, message }) => `${field}: ${message}`);
  },
};

function unsupportedFields(object: KubeObject, wanted: UnsupportedField['status']): FieldError[] {
  const spec = getPodTemplate(new Field(object))?.get('spec');
  if (!spec) return [];
  return findUnsupportedFields(spec.value)
    .filter(({ status }) => status === wanted)
    .map(({ path, status, message }) => ({
      type: 'Forbidden',
      path: [...spec.path, ...path],
      field: spec.descend(path).name,
      message: status === 'refused' ? `Forbidden: ${message}` : message,
    }));
}

const NO_SPEC: PodSpec = { containers: [] };

export const POD: Strategy<Pod> = {
  ...POD_TEMPLATE_CHECKS,
  returnsDeletedObject: true,
  selectableFields: {
    'spec.hostNetwork': ({ spec }) => String(spec?.hostNetwork === true),
    'spec.nodeName': ({ spec }) => spec?.nodeName,
    'spec.restartPolicy': ({ spec }) => spec?.restartPolicy,
    'spec.schedulerName': ({ spec }) => spec?.schedulerName,
    'spec.serviceAccountName': ({ spec }) => spec?.serviceAccountName,
    'status.nominatedNodeName': ({ status }) => status?.nominatedNodeName,
    'status.phase': ({ status }) => status?.phase,
    'status.podIP': ({ status }) => status?.podIP,
  },
  subresources: {
    ephemeralcontainers: ({ spec = NO_SPEC, ...stored }, sent) => ({
      ...stored,
      spec: { ...spec, ephemeralContainers: sent.spec?.ephemeralContainers },
    }),
    resize: ({ spec = NO_SPEC, ...stored }, { spec: sent = NO_SPEC }) => ({
      ...stored,
      spec: {
        ...spec,
        resources: sent.resources,
        containers: resized(spec.containers, sent.containers),
        initContainers: sent.initContainers && resized(spec.initContainers ?? [], sent.initContainers),
      },
    }),
  },

  /** A Pod that is unscheduled or finished has no containers to stop, and is removed at once. */
  gracePeriod({ spec, status }, requested) {
    if (!spec?.nodeName || isPodTerminal({ status })) return 0;
    const seconds = requested ?? spec.terminationGracePeriodSeconds ?? 0;
    return seconds < 0 ? 1 : seconds;
  },
};

/**
 * Takes only the resources from `sent`. A container that was added, moved or renamed is kept, so that validation
 * rejects it.
 */
function resized(stored: readonly Container[], sent: readonly Container[]): Container[] {
  return sent.map((container, at) => {
    const { name, resources, resizePolicy } = container;
    return stored[at]?.name === name ? { ...stored[at], resources, resizePolicy } : container;
  });
}
