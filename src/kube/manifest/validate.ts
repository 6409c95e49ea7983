import { isDeepStrictEqual } from 'node:util';
import { checkCustom } from './custom/check-custom.ts';
import { checkRules } from './custom/rules.ts';
import type { Fault } from './fault.ts';
import { Field } from './field.ts';
import { dnsSubdomain } from './formats.ts';
import { type JsonObject, own } from './json.ts';
import type { KubeObject } from './kinds.ts';
import { checkBySchema } from './rules/by-schema.ts';
import { checkMetadata } from './rules/metadata.ts';
import { RULES } from './rules/table.ts';
import type { Resource } from './schema/schema.ts';
import { checkChange } from './updates/change.ts';

/** What the API server would refuse in a new object. It takes what `decode` gives. */
export function validate(object: KubeObject, resource: Resource): Fault[] {
  const root = new Field(object);
  checkObject(root, resource, { creating: true });
  return root.faults;
}

export interface Update {
  /** The stored object. */
  old: KubeObject;
  resource: Resource;
  /** `status`, or a Pod's `resize` or `ephemeralcontainers`. */
  subresource?: string;
}

/** What the API server would refuse in a change: all that `validate` does, and what may not change. */
export function validateUpdate(object: KubeObject, { old, resource, subresource }: Update): Fault[] {
  const root = new Field(object);
  checkChange(root, old, { kind: resource.schema.$ref ? resource.kind : undefined, subresource });
  checkObject(root, resource, { creating: false, old });
  return root.faults;
}

function checkObject(
  object: Field<KubeObject>,
  resource: Resource,
  context: { creating: boolean; old?: KubeObject },
): void {
  const { kind, namespaced, schema, verbs, subresources } = resource;
  const builtIn = schema.$ref !== undefined;
  const { name = dnsSubdomain, nameOptional, check, partly } = (builtIn && RULES[kind]) || {};
  // A review is only a question, and has no name.
  if (verbs.includes('get'))
    checkMetadata(object.at('metadata'), {
      name,
      nameOptional,
      namespaced,
      qualifiedFinalizers: check !== undefined && kind !== 'CustomResourceDefinition',
    });
  if (check) check(object as Field<never>, context);
  else if (builtIn) checkBySchema(object, schema);
  else {
    // With a status subresource, the server throws away the status of a new object.
    const statusless = context.creating && subresources.some((each) => each.name === 'status');
    const judged = statusless
      ? object.with(Object.fromEntries(Object.entries(object.value).filter(([key]) => key !== 'status')))
      : object;
    const start = judged.faults.length;
    checkCustom(judged, schema);
    // A schema that has become stricter must not keep an object from being changed elsewhere, or from being deleted.
    const found = judged.faults.splice(start);
    for (const fault of found) if (!context.old || isNew(fault, object.value, context.old)) judged.faults.push(fault);
    checkRules(judged, schema, context.old);
  }
  partly?.(object as Field<never>);
}

/** Whether the value at fault has changed. A missing field is a fault of the object that should hold it. */
function isNew({ type, path }: Fault, object: KubeObject, old: KubeObject): boolean {
  const steps = type === 'Required' ? path.slice(0, -1) : path;
  const valueIn = (root: unknown): unknown =>
    steps.reduce((value, step) => own((value ?? undefined) as JsonObject | undefined, String(step)), root);
  const before = valueIn(old);
  return before === undefined || !isDeepStrictEqual(valueIn(object), before);
}
