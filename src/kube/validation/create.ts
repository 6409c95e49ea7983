import { formatValue, type JsonObject } from '../../base/json.ts';
import { decode } from '../machinery/decode/decode.ts';
import { identifyKind, unknownKindHint } from '../machinery/decode/identify.ts';
import { Field, type FieldError, type Warn } from '../machinery/field.ts';
import type { Catalog } from '../machinery/schema/catalog.ts';
import type { Resource } from '../machinery/schema/schema.ts';
import type { CustomResourceDefinition } from '../types/apiextensions.ts';
import type { KubeObject } from '../types/meta.ts';
import { dropDisabledFields } from './feature-gates.ts';
import { validate } from './validate.ts';

export interface CreateOptions {
  catalog: Catalog;
  /** Whether to judge as a server with the default feature gates does, and not as lxpod, which has more of them on. */
  defaultFeatureGates?: boolean | undefined;
  warn?: Warn;
}

export interface CreateResult {
  errors: FieldError[];
  /** If the object's kind is known. */
  known?: { object: KubeObject; resource: Resource };
}

/** All that the API server does with a request to create an object. Unlike it, this goes on past a field it can't decode. */
export function decodeAndValidate(body: JsonObject, options: CreateOptions): CreateResult {
  const { catalog, defaultFeatureGates, warn = () => {} } = options;
  const envelope = new Field(body);
  const resource = identifyKind(envelope, catalog);
  if (resource === 'unknown') {
    const message = `${formatValue(body['kind'])} in ${formatValue(body['apiVersion'])} is an unknown kind, so this object was not checked`;
    warn(envelope.at('kind'), 'UnknownKind', message, unknownKindHint(body, catalog));
  }
  if (typeof resource !== 'object') return { errors: envelope.errors };

  const { object, errors } = decode(body, resource);
  const ignoredPaths = defaultFeatureGates ? dropDisabledFields(new Field(object), warn) : [];
  // What stands in for a malformed value is not the author's, so faults in it are not either.
  for (const { type, path } of errors) if (type === 'Malformed') ignoredPaths.push(path);
  // The server gives a new object a UID of its own.
  const withoutUid = object.metadata?.uid ? { ...object, metadata: { ...object.metadata, uid: undefined } } : object;
  const isReported = ({ path }: FieldError): boolean =>
    !ignoredPaths.some((prefix) => prefix.every((segment, index) => path[index] === segment));
  return { errors: errors.concat(validate(withoutUid, resource).filter(isReported)), known: { object, resource } };
}

/** Adds the kinds of the valid CRDs among `objects` to the catalog, and returns it. */
export function addCrds(catalog: Catalog, objects: readonly JsonObject[]): Catalog {
  for (const object of objects.filter(({ kind }) => kind === 'CustomResourceDefinition')) {
    const { errors, known } = decodeAndValidate(object, { catalog, warn: () => {} });
    if (known?.resource.schema.$ref && errors.every(({ type }) => type === 'Unknown'))
      catalog.add(known.object as CustomResourceDefinition);
  }
  return catalog;
}
