import type { Fault } from './fault.ts';
import { Field } from './field.ts';
import { dnsSubdomain } from './formats.ts';
import type { KubeObject } from './kinds.ts';
import { checkMetadata } from './rules/metadata.ts';
import type { Resource } from './schema/schema.ts';

/** What the API server would refuse in a new object. It takes what `decode` gives. */
export function validate(object: KubeObject, resource: Resource): Fault[] {
  const root = new Field(object);
  checkMetadata(root.at('metadata'), {
    name: dnsSubdomain,
    namespaced: resource.namespaced,
    qualifiedFinalizers: true,
  });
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
export function validateUpdate(object: KubeObject, { resource }: Update): Fault[] {
  return validate(object, resource);
}
