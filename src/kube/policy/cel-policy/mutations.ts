import { isDeepStrictEqual } from 'node:util';
import { LxpodError } from '../../../base/errors.ts';
import { isObject, stringifyJson } from '../../../base/json.ts';
import { chargeText } from '../../cel/types/cost.ts';
import { toJson } from '../../cel/types/json.ts';
import { fail } from '../../cel/types/values.ts';
import type { Field } from '../../machinery/field.ts';
import { formatMebibytes, MAX_OBJECT_BYTES } from '../../machinery/limits.ts';
import { findUnmergeableItems, merge } from '../../machinery/managed-fields/merge.ts';
import { Topology } from '../../machinery/managed-fields/topology.ts';
import { applyJsonPatch } from '../../machinery/patch/json-patch.ts';
import { findBuiltInResource } from '../../machinery/schema/catalog.ts';
import type { Schema } from '../../machinery/schema/schema.ts';
import type { Path } from '../engine/paths.ts';
import type { AnyObject, RuleOutcome } from '../engine/types.ts';
import type { Variant } from './autogen.ts';
import { checkExpression, type Evaluator } from './evaluator.ts';
import type { Mutation } from './spec.ts';
import { success } from './validations.ts';

const bodyKey = ({ patchType }: Mutation): 'jsonPatch' | 'applyConfiguration' =>
  patchType === 'JSONPatch' ? 'jsonPatch' : 'applyConfiguration';

export function checkMutations(mutations: Field<Mutation[] | undefined>): void {
  for (const mutation of mutations.items()) {
    const body = mutation.at(bodyKey(mutation.value));
    if (body.require(`for the patchType ${mutation.value.patchType}`)) checkExpression(body.at('expression'));
  }
}

function applyPatchOperations(object: AnyObject, operations: unknown): unknown {
  if (!Array.isArray(operations)) fail('a jsonPatch expression must give a list of JSONPatch');
  try {
    return applyJsonPatch(object, operations);
  } catch (error) {
    // A failed `test` operation means that the patch doesn't apply, which is not an error.
    if (error instanceof LxpodError && error.cause instanceof Error && error.cause.name === 'TEST_OPERATION_FAILED')
      return object;
    throw error;
  }
}

function findSchema({ apiVersion = '', kind = '' }: AnyObject, { state }: Evaluator): Schema | undefined {
  const type: object | undefined = findBuiltInResource(apiVersion, kind) ?? state.resolver.resource(apiVersion, kind);
  return type && 'schema' in type ? (type.schema as Schema) : undefined;
}

function applyMutation(evaluator: Evaluator, object: AnyObject, mutation: Mutation, template: Path): unknown {
  const expression = mutation[bodyKey(mutation)]?.expression ?? '';
  const result = toJson(evaluator.evaluate(expression));
  if (mutation.patchType === 'JSONPatch') return applyPatchOperations(object, result);
  if (!isObject(result)) fail('an applyConfiguration expression must give an Object');
  // As in Kyverno, metadata goes into a controller's template only if the expression is a plain `Object{…}`.
  const path = 'spec' in result || /^\s*Object\s*\{/.test(expression) ? template : [];
  const configuration = path.reduceRight<unknown>((inner, key) => ({ [key]: inner }), result);
  // This is the merge of server-side apply, without its record of who owns each field.
  const schema = findSchema(object, evaluator);
  const topology = schema ? Topology.ofObject(schema) : Topology.UNTYPED;
  const [problem] = findUnmergeableItems({ value: configuration, topology });
  if (problem) throw new LxpodError('invalid', `the apply configuration can't be merged: ${problem}`);
  return merge(object, configuration, topology);
}

/** Applies a policy's mutations to the evaluator's object. Each mutation sees the result of the previous one. */
export function runMutations(evaluator: Evaluator, { spec, template = [] }: Variant): RuleOutcome {
  const original = evaluator.object;
  if (!original) return { status: 'skip', message: 'the request has no object to change' };
  let object = original;
  for (const mutation of spec.mutations ?? []) {
    const result = applyMutation(evaluator, object, mutation, template);
    const size = stringifyJson(result)?.length ?? 0;
    chargeText(size * 8);
    if (size > MAX_OBJECT_BYTES) fail(`the mutated object is larger than ${formatMebibytes(MAX_OBJECT_BYTES)}`);
    if (!isObject(result) || result.apiVersion !== original.apiVersion || result.kind !== original.kind)
      fail("a mutation may not change an object's apiVersion or kind");
    evaluator.object = object = result;
  }
  const outcome = success(evaluator, spec.auditAnnotations);
  return isDeepStrictEqual(object, original) ? outcome : { ...outcome, patched: object };
}
