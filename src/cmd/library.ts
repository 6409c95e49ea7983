// The entry point of the `lxpod` library. Every export is public API, which is why some types have other names than in
// the source. The types must not refer to a development dependency.
import { LxpodError } from '../base/errors.ts';
import { formatValue, isObject, type JsonObject } from '../base/json.ts';
import { decode } from '../kube/machinery/decode/decode.ts';
import { identifyKind, unknownKindHint } from '../kube/machinery/decode/identify.ts';
import { Field, type FieldError, type PathSegment } from '../kube/machinery/field.ts';
import { Catalog } from '../kube/machinery/schema/catalog.ts';
import type { Resource } from '../kube/machinery/schema/schema.ts';
import { checkInputs } from '../kube/manifest/check.ts';
import type { Diagnostic, Position } from '../kube/manifest/diagnostic.ts';
import { readManifests } from '../kube/manifest/read.ts';
import type { CustomResourceDefinition } from '../kube/types/apiextensions.ts';
import { decodeAndValidate } from '../kube/validation/create.ts';
import { ADDON_KINDS } from './cli/addon-kinds.ts';

export type { FieldError as Fault, FieldErrorType as FaultType, PathSegment as Step } from '../kube/machinery/field.ts';
export type { Diagnostic as Finding, Position } from '../kube/manifest/diagnostic.ts';

/** An object as it is written in a file: not validated, and without defaults. */
export interface Manifest {
  readonly file: string;
  /** Parts that were written with YAML aliases are shared, so copy the object before changing it. */
  readonly object: Record<string, unknown>;
  /** Returns the position of a value, or of its nearest ancestor if it is missing. The default is the object itself. */
  locate(path?: readonly PathSegment[]): Position;
}

export interface Options {
  /** CustomResourceDefinitions, for objects whose kind is not built in. */
  crds?: readonly object[];
}

/** Reads YAML or JSON as kubectl does. It never throws: problems are returned in `findings`. */
export function read(text: string, file = '<input>'): { manifests: Manifest[]; findings: Diagnostic[] } {
  const { manifests, diagnostics } = readManifests(text, file);
  return { manifests, findings: diagnostics };
}

/** Returns everything that `lxpod check` reports for these files, checked together. It never throws. */
export function check(files: readonly { file: string; text: string }[]): Diagnostic[] {
  return checkInputs(files, { addonKinds: ADDON_KINDS, defaultFeatureGates: true }).diagnostics;
}

/**
 * Returns the errors for which kube-apiserver would reject a new object, or none if it would accept the object. A kind
 * that is neither built in nor in `crds` is an error. It throws only for an invalid CRD.
 */
export function validate(object: unknown, options: Options = {}): FieldError[] {
  const catalog = toCatalog(options);
  const { body, resource, errors } = identify(object, catalog);
  return resource ? decodeAndValidate(body, { catalog, defaultFeatureGates: true }).errors : errors;
}

/** Returns a copy with the API server's defaults. Throws for an unknown kind, an unknown field or a wrong type. */
export function applyDefaults<T extends object>(object: T, options: Options = {}): T {
  const { resource, errors } = identify(object, toCatalog(options));
  const decoded = resource && decode(object, resource);
  throwIfAny("the object can't be decoded", decoded?.errors ?? errors);
  return decoded?.object as T;
}

function identify(object: unknown, catalog: Catalog): { body: JsonObject; resource?: Resource; errors: FieldError[] } {
  const body = isObject(object) ? object : {};
  const root = new Field(body);
  const resource = identifyKind(root, catalog);
  if (resource !== 'unknown') return { body, resource, errors: root.errors };
  root.at('kind').report('NotSupported', `unknown kind ${formatValue(body['kind'])}`, unknownKindHint(body, catalog));
  return { body, errors: root.errors };
}

function toCatalog({ crds = [] }: Options): Catalog {
  const catalog = new Catalog(ADDON_KINDS);
  for (const crd of crds) {
    const root = new Field(isObject(crd) ? crd : {});
    root.at('kind').requireOneOf(['CustomResourceDefinition']);
    throwIfAny('a CRD is invalid', [...root.errors, ...validate(crd)]);
    catalog.add(applyDefaults(crd as CustomResourceDefinition));
  }
  return catalog;
}

function throwIfAny(what: string, errors: FieldError[]): void {
  if (errors.length === 0) return;
  throw new LxpodError('invalid', `${what}: ${errors.map(({ field, message }) => `${field}: ${message}`).join('; ')}`);
}
