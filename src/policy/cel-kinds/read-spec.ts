import { checkCustom } from '../../manifest/custom/check-custom.ts';
import { pruneCustom } from '../../manifest/custom/decode-custom.ts';
import type { Field } from '../../manifest/field.ts';
import type { Schema } from '../../manifest/schema/schema.ts';
import type { AnyObject } from '../types.ts';

const ANYTHING: Schema = { 'x-kubernetes-preserve-unknown-fields': true };

/** A part of a policy without its nulls, if it fits its schema. If not, the faults are reported on the field. */
export function readAs<T>(field: Field, schema: Schema): Field<T> | undefined {
  const before = field.faults.length;
  const pruned = field.with(pruneCustom(field, schema));
  checkCustom(pruned, schema);
  return field.faults.length === before ? (pruned as Field<T>) : undefined;
}

export function readSpec<T>(source: Field<AnyObject>, spec: Schema): Field<T> | undefined {
  const properties = { apiVersion: ANYTHING, kind: ANYTHING, metadata: ANYTHING, spec, status: ANYTHING };
  return readAs<{ spec: T }>(source, { type: 'object', properties, required: ['spec'] })?.at('spec');
}
