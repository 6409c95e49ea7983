// Builds valid objects from edits, and runs the policies on them.
import { isObject } from '../../../base/json.ts';
import { decode } from '../../machinery/decode/decode.ts';
import type { FieldError } from '../../machinery/field.ts';
import type { Catalog } from '../../machinery/schema/catalog.ts';
import type { Resource } from '../../machinery/schema/schema.ts';
import { validate } from '../../validation/validate.ts';
import { isViolation, type PolicySet, type PolicyResult } from '../engine/engine.ts';
import { parseImageName } from '../engine/image-name.ts';
import { listAt, namesIn, type Path, valueAt, withValue } from '../engine/paths.ts';
import type { AnyObject, Resolver } from '../engine/types.ts';
import { type DryRunResult, dryRunCreate } from '../offline/dry-run.ts';
import type { Edit } from './edits.ts';
import { defaultValues, schemaAt, withRequiredFields } from './fields.ts';
import { CONTAINER_LISTS, podSpecPath, withContainer } from './pods.ts';

/** The result of running the policies on one valid object. */
export interface Trial {
  object: AnyObject;
  resource: Resource;
  result: DryRunResult;
  /** The failures and errors. Audit results count too, because a bypass is the same whatever the policy's action. */
  violations: PolicyResult[];
}

export const isAdmitted = (trial: Trial | undefined): boolean =>
  trial?.violations.length === 0 && trial.result.errors.length === 0;

export const findDenial = (trial: Trial | undefined): PolicyResult | undefined =>
  trial?.violations.find(({ status }) => status !== 'error');

/** Returns a rule's name without its autogen prefix. */
export const originalRuleName = ({ rule }: Pick<PolicyResult, 'rule'>): string =>
  rule.replace(/^autogen-(?:cronjob-)?/, '');

/** Evaluates objects exactly as `lxpod policy apply` does, and counts the runs. */
export class Harness {
  runs = 0;
  readonly #set: PolicySet;
  readonly #resolver: Resolver;
  readonly #catalog: Catalog;

  constructor(set: PolicySet, resolver: Resolver, catalog: Catalog) {
    this.#set = set;
    this.#resolver = resolver;
    this.#catalog = catalog;
  }

  /** Returns `undefined` for an object that the API server's validation would reject. */
  run(object: AnyObject): Trial | undefined {
    const resource = this.#catalog.find(object.apiVersion ?? '', object.kind ?? '');
    return resource && validateObject(object, resource).length === 0 ? this.runValid(object, resource) : undefined;
  }

  runValid(object: AnyObject, resource: Resource): Trial {
    this.runs++;
    const result = dryRunCreate(this.#set, object, { resolver: this.#resolver, resource });
    return { object, resource, result, violations: result.results.filter(isViolation) };
  }
}

const MAX_REPAIRS = 3;

export function validateObject(written: AnyObject, resource: Resource): FieldError[] {
  const { object, errors } = decode(written, resource);
  if (errors.length > 0) return errors;
  // A new Pod can't have ephemeral containers, but policies see exactly such a Pod when one is added later.
  return validate(object, resource).filter(
    ({ type, field }) => type !== 'Forbidden' || field !== 'spec.ephemeralContainers',
  );
}

/** Returns a valid object with the edit applied, or `undefined` if none was found. */
export function applyEdit(base: AnyObject, edit: Edit, resource: Resource): AnyObject | undefined {
  // The API server accepts any string as an image, but no Pod could run with an invalid one.
  if (edit.path.at(-1) === 'image' && typeof edit.value === 'string' && !parseImageName(edit.value)) return undefined;
  let object = withValue(edit.value === undefined ? base : withParents(base, edit, resource), edit.path, edit.value);
  if (object === base || !object.kind || !object.apiVersion) return undefined;
  if (edit.value !== undefined) object = withDependentFields(object, edit);
  for (let round = 0; ; round++) {
    const [error] = validateObject(object, resource);
    if (!error) return object;
    if (round === MAX_REPAIRS || edit.value === undefined || error.type !== 'Required') return undefined;
    const [value] = defaultValues(schemaAt(resource.schema, error.path), error.path);
    const present = valueAt(object, error.path);
    // If a "required" field is present, it lacks one of several alternatives, such as a probe without a handler.
    object = withValue(object, error.path, isObject(present) ? { ...present, exec: { command: ['x'] } } : value);
  }
}

/** Creates the edited field's missing parents. A new container is a copy of the first, which is probably admitted. */
function withParents(base: AnyObject, { path }: Edit, { schema }: Resource): AnyObject {
  let object = base;
  for (let length = 1; length < path.length; length++) {
    const parent = path.slice(0, length);
    if (typeof path[length] === 'number' || valueAt(object, parent) !== undefined) continue;
    const list = podSpecPath(object) && CONTAINER_LISTS.find((each) => each === parent.at(-2));
    object = list
      ? withContainer(object, list, valueAt(object, [...parent.slice(0, -2), 'containers', 0]))
      : withValue(object, parent, withRequiredFields({}, schemaAt(schema, parent), parent));
  }
  return object;
}

/** Adds the settings that Kubernetes requires together with the edited one. */
function withDependentFields(object: AnyObject, { path, value }: Edit): AnyObject {
  const names = namesIn(path);
  const isExternal = names.some((name) => /^(?:nodePort|externalTrafficPolicy)$|[lL]oadBalancer/.test(name));
  if (object.kind === 'Service' && isExternal) return withValue(object, ['spec', 'type'], 'LoadBalancer');
  const spec = podSpecPath(object);
  if (!spec) return object;
  const context = path.slice(0, path.indexOf('securityContext') + 1);
  const changes: [Path, unknown][] = [];
  if ((names.includes('privileged') && value === true) || value === 'CAP_SYS_ADMIN')
    changes.push([[...context, 'allowPrivilegeEscalation'], undefined]);
  if (value === 'Unmasked') changes.push([[...spec, 'hostUsers'], false]);
  if (names.includes('hostProcess') && value === true) {
    changes.push([[...spec, 'hostNetwork'], true]);
    if (context.length > spec.length + 1)
      for (const list of CONTAINER_LISTS)
        for (const at of listAt(object, [...spec, list]).keys())
          changes.push([[...spec, list, at, ...path.slice(context.length - 1)], true]);
  }
  if (names.includes('volumeMounts') && listAt(object, [...spec, 'volumes']).length === 0)
    changes.push([[...spec, 'volumes'], [{ name: 'x', emptyDir: {} }]]);
  return changes.reduce((result, [where, what]) => withValue(result, where, what), object);
}
