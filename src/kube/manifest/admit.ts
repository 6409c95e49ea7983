import type { Catalog } from './catalog.ts';
import { decode } from './decode.ts';
import type { Fault, Step } from './fault.ts';
import { applyStockGates } from './feature-gates.ts';
import { Field } from './field.ts';
import { hintForUnknownKind, identify } from './identify.ts';
import { type JsonObject, show } from './json.ts';
import type { KubeObject } from './kinds.ts';
import type { Resource } from './schema/schema.ts';
import { validate } from './validate.ts';
import type { Warn } from './warnings/warn.ts';

export interface AdmitOptions {
  catalog: Catalog;
  /** Whether to judge as a server with the default feature gates does, and not as lxpod, which has more of them on. */
  stockGates?: boolean | undefined;
  warn: Warn;
}

export interface Admission {
  faults: Fault[];
  /** If the object's kind is known. */
  known?: { object: KubeObject; resource: Resource };
}

const startsWith = (path: Step[], start: Step[]): boolean => start.every((step, index) => path[index] === step);

/** All that the API server does with a request to create an object. Unlike it, this goes on past a field it can't decode. */
export function admit(body: JsonObject, { catalog, stockGates, warn }: AdmitOptions): Admission {
  const envelope = new Field(body);
  const resource = identify(envelope, catalog);
  if (resource === 'unknown') {
    const message = `${show(body['kind'])} in ${show(body['apiVersion'])} is an unknown kind, so this object was not checked`;
    warn(envelope.at('kind'), { rule: 'UnknownKind', message, hint: hintForUnknownKind(body, catalog) });
  }
  if (typeof resource !== 'object') return { faults: envelope.faults };

  const { object, faults } = decode(body, resource);
  const unseen = stockGates ? applyStockGates(new Field(object), warn) : [];
  // What stands in for a malformed value is not the author's, so faults in it are not either.
  for (const { type, path } of faults) if (type === 'Malformed') unseen.push(path);
  // The server gives a new object a UID of its own.
  const fresh = object.metadata?.uid ? { ...object, metadata: { ...object.metadata, uid: undefined } } : object;
  const others = validate(fresh, resource).filter(({ path }) => !unseen.some((start) => startsWith(path, start)));
  return { faults: faults.concat(others), known: { object, resource } };
}
