import type { FieldError } from '../../../kube/manifest/fault.ts';
import { Field } from '../../../kube/manifest/field.ts';
import type { KubeObject } from '../../../kube/manifest/kinds.ts';
import { type UnsupportedField, findUnsupportedFields } from '../../../kube/manifest/pod-fields.ts';
import { getPodTemplate } from '../../../kube/manifest/pod-template.ts';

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
      field: path.reduce<Field>((parent, step) => new Field(undefined, parent, step), spec).name,
      message: status === 'refused' ? `Forbidden: ${message}` : message,
    }));
}
