// Reports problems with manifests at their file and line. The API decides what is valid; the local validator only runs
// to explain a rejection with hints, or where the API can't try an object.
import type { StatusError } from '../../../client/status-error.ts';
import { decode } from '../../../kube/machinery/decode/decode.ts';
import { identifyKind } from '../../../kube/machinery/decode/identify.ts';
import { Field, type FieldError } from '../../../kube/machinery/field.ts';
import type { Catalog } from '../../../kube/machinery/schema/catalog.ts';
import { toDiagnostic } from '../../../kube/manifest/check.ts';
import type { Diagnostic } from '../../../kube/manifest/diagnostic.ts';
import type { Manifest } from '../../../kube/manifest/read.ts';
import type { Pod } from '../../../kube/types/core.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { validateLxpodAnnotations } from '../../../kube/validation/annotations.ts';
import { decodeAndValidate } from '../../../kube/validation/create.ts';
import { findUnsupportedFields } from '../../../kube/validation/pod-fields.ts';
import { errorAt } from '../../cli/resource/manifests.ts';
import { describeDataLoss } from './force.ts';

export type FieldValidation = 'Strict' | 'Warn' | 'Ignore';

export interface LocalCheck {
  readonly catalog: Catalog;
  readonly fieldValidation: FieldValidation;
}

/**
 * Whether a manifest has a valid kind and fields of the right types, without which no patch can be computed from it. A
 * CRD must be wholly valid, or its objects would be reported as being of an unknown kind, in place of its own errors.
 */
export function isWellFormed(manifest: Manifest, options: LocalCheck): boolean {
  const { object } = manifest;
  if (object.kind === 'CustomResourceDefinition') return validateLocally(manifest, options).length === 0;
  const root = new Field(object);
  const resource = identifyKind(root, options.catalog);
  const errors = typeof resource === 'object' ? decode(object, resource).errors : root.errors;
  return !errors.some((error) => isReported(error, options));
}

/** Validates a manifest as a new object. An unknown kind passes, because the API may know it. */
export function validateLocally(manifest: Manifest, options: LocalCheck): Diagnostic[] {
  const { catalog, fieldValidation } = options;
  // The API sends its own warnings.
  const { errors, known } = decodeAndValidate(manifest.object, { catalog, warn: () => {} });
  if (known && fieldValidation !== 'Ignore')
    errors.push(...validateLxpodAnnotations(known.object, catalog.findAddon(known.object)));
  const pod: Pod | undefined = known?.resource.group === '' && known.resource.kind === 'Pod' ? known.object : undefined;
  const unsupported = findUnsupportedFields(pod?.spec).filter(({ status }) => status === 'refused');
  return [
    ...errors.filter((error) => isReported(error, options)).map((error) => toDiagnostic(manifest, error)),
    ...unsupported.map(({ path, message }) =>
      errorAt(manifest, ['spec', ...path], message, '`lxpod fields` lists what works.'),
    ),
  ];
}

function isReported({ type }: FieldError, { fieldValidation }: LocalCheck): boolean {
  return type !== 'Unknown' || fieldValidation === 'Strict';
}

/** Turns the API's rejection of a manifest into diagnostics. `live` is the stored object, if there is one. */
export function explainRejection(
  manifest: Manifest,
  { status, message }: StatusError,
  options: LocalCheck & { live: KubeObject | undefined },
): Diagnostic[] {
  const causes = ['Invalid', 'Conflict'].includes(status.reason ?? '') ? (status.details?.causes ?? []) : [];
  if (causes.length === 0) return [{ ...errorAt(manifest, ['metadata'], message), field: '' }];
  // The local validator finds the same errors with exact positions and hints. It also finds those in a partial manifest,
  // which are not errors, so only what it says about the rejected fields is used.
  const local = status.reason === 'Invalid' ? validateLocally(manifest, options) : [];
  const diagnostics = causes.flatMap(({ field = '', message: cause = '' }) => {
    const same = local.filter((each) => each.field === field && cause.endsWith(each.message));
    if (same.length > 0) return same;
    const path = (field.match(/[^.[\]]+/g) ?? []).map((step) => (/^\d+$/.test(step) ? Number(step) : step));
    return { ...errorAt(manifest, path, cause, getHint(cause, options.live)), field: field.replace(/^\./, '') };
  });
  return [...new Set(diagnostics)];
}

function getHint(cause: string, live: KubeObject | undefined): string | undefined {
  if (cause.startsWith('conflict with')) return 'Leave the field out, or add --force-conflicts to take it over.';
  if (!/immutable|may not (change|add|be changed)/.test(cause)) return undefined;
  const loss = live && describeDataLoss(live);
  if (loss) return `Not even --force replaces this object, as ${loss} would go. If you mean that, delete it first.`;
  return 'Add --force to delete the object and create it again.';
}
