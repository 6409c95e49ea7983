import { Field, type FieldError } from '../../../kube/machinery/field.ts';
import { getPodTemplate } from '../../../kube/machinery/pod.ts';
import type { Container, Pod, PodSpec } from '../../../kube/types/core.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { findUnsupportedFields, type UnsupportedField } from '../../../kube/validation/pod-fields.ts';
import { POD_COLUMNS } from './pod-columns.ts';
import type { Strategy } from './strategy.ts';

/** Judges the PodSpec fields that take no effect here: of a Pod, or of a template before any Pod is made from it. */
export const POD_TEMPLATE_CHECKS = {
  /** What was accepted once stays accepted, so that a stored object can always be changed and deleted. */
  validate(object: KubeObject, old: KubeObject | undefined): FieldError[] {
    const accepted = new Set(idleFields(old ?? {}, 'refused').map(({ field }) => field));
    return idleFields(object, 'refused').filter(({ field }) => !accepted.has(field));
  },

  warnings(object: KubeObject): string[] {
    return idleFields(object, 'no-meaning').map(({ field, message }) => `${field}: ${message}`);
  },
};

function idleFields(object: KubeObject, wanted: UnsupportedField['status']): FieldError[] {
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
  columns: POD_COLUMNS,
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

  /** A Pod that has no containers to stop goes at once. */
  gracePeriod({ spec, status }, requested) {
    if (!spec?.nodeName || status?.phase === 'Succeeded' || status?.phase === 'Failed') return 0;
    const seconds = requested ?? spec.terminationGracePeriodSeconds ?? 0;
    return seconds < 0 ? 1 : seconds;
  },
};

/** A container that is added, moved or renamed is passed on, for validation to refuse. */
function resized(stored: readonly Container[], sent: readonly Container[]): Container[] {
  return sent.map((container, at) => {
    const { name, resources, resizePolicy } = container;
    return stored[at]?.name === name ? { ...stored[at], resources, resizePolicy } : container;
  });
}
