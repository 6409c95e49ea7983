// The status of a CRD. In Kubernetes, controllers accept its names and establish it. Here the write that stores it does.
import { setConditions } from '../../../kube/machinery/conditions.ts';
import type { Field } from '../../../kube/machinery/field.ts';
import {
  API_APPROVAL_ANNOTATION,
  type CustomResourceDefinition as Crd,
  hasNameConflict,
  isProtectedGroup,
} from '../../../kube/types/apiextensions.ts';
import { findTrueCondition } from '../../../kube/types/meta.ts';

export type Names = Crd['spec']['names'];

const CONFLICT_REASONS = {
  plural: 'PluralConflict',
  singular: 'SingularConflict',
  shortNames: 'ShortNamesConflict',
  kind: 'KindConflict',
  listKind: 'ListKindConflict',
} as const;
const NAME_KEYS = Object.keys(CONFLICT_REASONS) as (keyof typeof CONFLICT_REASONS)[];

const NO_NAMES: Names = { kind: '', plural: '' };
const condition = (type: string, isTrue: boolean, reason: string, message: string) =>
  ({ type, status: isTrue ? 'True' : 'False', reason, message }) as const;
const ACCEPTED = condition('NamesAccepted', true, 'NoConflicts', 'no conflicts found');
const ESTABLISHED = condition('Established', true, 'InitialNamesAccepted', 'the initial names have been accepted');
const NOT_ESTABLISHED = condition('Established', false, 'NotAccepted', 'not all names are accepted');
const TERMINATING = condition(
  'Terminating',
  true,
  'InstanceDeletionInProgress',
  'CustomResource deletion is in progress',
);

/** The names that a stored CRD holds in its group. */
export function acceptedNames(crd: Crd): Names {
  return hasNameConflict(crd) ? (crd.status?.acceptedNames ?? NO_NAMES) : crd.spec.names;
}

/** Returns the CRD with the names under which it is served, or `undefined` if it has never had all its names. */
export function asAccepted(crd: Crd): Crd | undefined {
  if (hasNameConflict(crd) && !findTrueCondition(crd, 'Established')) return undefined;
  return { ...crd, spec: { ...crd.spec, names: acceptedNames(crd) } };
}

/** Sets the status, in place. The CRD gets each name that it asks for, unless one of its group's `siblings` has it. */
export function acceptNames(field: Field<Crd>, siblings: readonly Names[], old: Crd | undefined): void {
  const crd = field.value;
  const held = old ? acceptedNames(old) : NO_NAMES;
  const taken = new Set(siblings.flatMap((names) => NAME_KEYS.flatMap((key) => names[key] || [])));
  const conflictsOf = (names: Names, key: (typeof NAME_KEYS)[number]): string[] =>
    [names[key] ?? []].flat().filter((name) => taken.has(name) && ![held[key]].flat().includes(name));

  // If the status claims a name that another CRD has taken meanwhile, this error makes the write start again.
  if (NAME_KEYS.some((key) => conflictsOf(crd.status?.acceptedNames ?? NO_NAMES, key).length > 0))
    field.at('status').at('acceptedNames').invalid('has a name that is already in use');

  const names = { ...crd.spec.names };
  let accepted = ACCEPTED;
  for (const key of NAME_KEYS) {
    const conflicts = conflictsOf(crd.spec.names, key).map((name) => `"${name}" is already in use`);
    if (conflicts.length === 0) continue;
    Object.assign(names, { [key]: held[key] });
    const message = conflicts.length > 1 ? `[${conflicts.join(', ')}]` : conflicts.join();
    accepted = condition('NamesAccepted', false, CONFLICT_REASONS[key], message);
  }
  const isEstablished = accepted === ACCEPTED || (old && asAccepted(old));
  const updates = [...approval(crd), accepted, isEstablished ? ESTABLISHED : NOT_ESTABLISHED];
  crd.status = { ...crd.status, acceptedNames: names, conditions: setConditions(crd.status?.conditions, updates) };
}

export function asTerminating(crd: Crd): Crd {
  return { ...crd, status: { ...crd.status, conditions: setConditions(crd.status?.conditions, [TERMINATING]) } };
}

function approval({ metadata, spec }: Crd): (typeof ACCEPTED)[] {
  if (!isProtectedGroup(spec.group)) return [];
  const type = 'KubernetesAPIApprovalPolicyConformant';
  const text = metadata?.annotations?.[API_APPROVAL_ANNOTATION] ?? '';
  if (URL.canParse(text) && !text.startsWith('unapproved'))
    return [condition(type, true, 'ApprovedAnnotation', `approved in ${text}`)];
  return [condition(type, false, 'UnapprovedAnnotation', `not approved: ${JSON.stringify(text)}`)];
}
