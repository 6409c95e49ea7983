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

interface CreateOptions {
  catalog: Catalog;
  /** Whether to drop the fields that a cluster with the default feature gates would drop. lxpod has more gates on. */
  defaultFeatureGates?: boolean | undefined;
  warn?: Warn;
}

interface CreateResult {
  errors: FieldError[];
  /** Set if the object's kind is known. */
  known?: { object: KubeObject; resource: Resource };
}

/** Identifies, decodes and validates a new object like the API server, but goes on after a decoding error. */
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
  // Decoding replaced each malformed value with a placeholder, and errors about a placeholder would mislead.
  for (const { type, path } of errors) if (type === 'Malformed') ignoredPaths.push(path);
  // The API server replaces the UID of a new object.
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
