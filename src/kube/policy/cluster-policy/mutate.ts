// `mutate` rules, which patch the request's object, or with `targets` existing objects.
import { isDeepStrictEqual } from 'node:util';
import { errorMessage, LxpodError } from '../../../base/errors.ts';
import { formatValue, isObject, type JsonObject } from '../../../base/json.ts';
import type { Field } from '../../machinery/field.ts';
import { applyJsonPatch, followStep } from '../../machinery/patch/json-patch.ts';
import { findBuiltInResource } from '../../machinery/schema/catalog.ts';
import type { Budget } from '../engine/limits.ts';
import type { AnyObject, RuleOutcome } from '../engine/types.ts';
import { matchesWildcard } from '../engine/wildcard.ts';
import { parseYamlText } from '../jmespath/strings.ts';
import { compileElements, compilePreconditions } from './context-loader.ts';
import { matchesSelector } from './match.ts';
import type { RuleHandler, Scope } from './scope.ts';
import type { Mutation, Patch, Target } from './spec.ts';
import { resolveAnchors, strategicMerge } from './strategic-merge.ts';
import { compileTemplate, compileText } from './variables.ts';

type Patcher = (scope: Scope, object: AnyObject) => AnyObject;

export function compileMutation(field: Field<Mutation>): RuleHandler {
  const patch = compilePatch(field, 0);
  const mutate = (scope: Scope, object: AnyObject): RuleOutcome => {
    const patched = patch(scope, object);
    scope.run.budget.spendOn(patched);
    if (isDeepStrictEqual(patched, object)) return { status: 'skip', message: 'there is nothing to change' };
    return { status: 'pass', message: `mutated ${object.kind}/${object.metadata?.name ?? ''}`, patched };
  };
  if (!field.value.targets) return (scope) => (scope.object ? [mutate(scope, scope.object)] : []);

  const targets = field.list('targets').map((target) => {
    const { context: _context, preconditions: _preconditions, ...selection } = target.value;
    return {
      selection: compileTemplate<Target>(target.with(selection)),
      preconditions: compilePreconditions(target),
    };
  });
  return (outer) =>
    targets.flatMap(({ selection, preconditions }) =>
      findTargets(outer, selection(outer)).map((target): RuleOutcome => {
        const scope = preconditions(outer.with('target', target));
        if (scope) return { ...mutate(scope, target), target };
        return { status: 'skip', message: "the preconditions don't hold", target };
      }),
    );
}

function findTargets(scope: Scope, selection: Target): AnyObject[] {
  const { confinedTo, resolver } = scope.run.context;
  const { apiVersion = '', kind = '', name, namespace = confinedTo ?? '', selector = {} } = selection;
  const type = resolver.resource(apiVersion, kind);
  if (!type)
    throw new LxpodError(
      'not-found',
      `the target ${formatValue(kind)} in ${formatValue(apiVersion)} is an unknown kind`,
    );
  return resolver
    .list({ apiVersion, plural: type.plural, namespace: confinedTo ? namespace : '' })
    .filter(
      ({ metadata = {} }) =>
        matchesWildcard(name || '*', metadata.name ?? '') &&
        matchesWildcard(namespace || '*', metadata.namespace ?? '') &&
        matchesSelector(selector, metadata.labels),
    );
}

function compilePatch(field: Field<Patch>, depth: number): Patcher {
  const { patchStrategicMerge, patchesJson6902, foreach } = field.value;
  if ([patchStrategicMerge, patchesJson6902, foreach].filter(Boolean).length !== 1) {
    field.invalid('needs exactly one of patchStrategicMerge, patchesJson6902, foreach');
  }
  if (foreach) return compileLoops(field, depth);
  if (patchesJson6902) return compileJsonPatch(field.at('patchesJson6902'));
  const template = compileTemplate(field.at('patchStrategicMerge'));
  return (scope, object) => {
    const { budget } = scope.run;
    const patch = resolveAnchors(template(scope), object, budget);
    const schema = findBuiltInResource(object.apiVersion ?? '', object.kind ?? '')?.schema ?? {};
    return patch === undefined ? object : assertObject(strategicMerge(object, patch, { schema, budget }));
  };
}

function assertObject(patched: unknown): AnyObject {
  if (isObject(patched)) return patched;
  throw new LxpodError('invalid', `the patch turns the object into ${formatValue(patched)}`);
}

function compileJsonPatch(field: Field<string | undefined>): Patcher {
  const template = compileText(field);
  if (!field.value?.includes('{{')) {
    try {
      parseOperations(field.value ?? '');
    } catch (error) {
      field.report('Invalid', `Invalid value: ${errorMessage(error)}`);
    }
  }
  return (scope, object) => {
    const text = template(scope);
    scope.run.budget.spend(text.length);
    return assertObject(applyKyvernoJsonPatch(object, parseOperations(text), scope.run.budget));
  };
}

function compileLoops(field: Field<Patch>, depth: number): Patcher {
  const loops = field.list('foreach').map((loop) => ({
    // A strategic merge moves the patched item to the front of its list, so iterating backwards preserves the order.
    isBackwards: loop.value.order ? loop.value.order === 'Descending' : Boolean(loop.value.patchStrategicMerge),
    elements: compileElements(loop, depth),
    preconditions: compilePreconditions(loop),
    patch: compilePatch(loop, depth + 1),
  }));
  return (first, original) => {
    let [outer, object] = [first, original];
    for (const { isBackwards, elements, preconditions, patch } of loops) {
      const list = elements(outer);
      for (const element of isBackwards ? list.reverse() : list) {
        const scope = preconditions(element.scope);
        if (scope) object = patch(scope, object);
      }
      outer = first.read('target') ? first.with('target', object) : first.withObject(object);
    }
    return object;
  };
}

type Operation = JsonObject & { op: string; path: string };

const OPERATIONS: readonly unknown[] = ['add', 'remove', 'replace', 'move', 'copy', 'test'];

/** Parses the YAML or JSON of a `patchesJson6902`. */
function parseOperations(text: string): Operation[] {
  let operations: unknown;
  try {
    operations = parseYamlText(text);
  } catch (cause) {
    throw new LxpodError('invalid', `the patch is not valid YAML: ${errorMessage(cause)}`, { cause });
  }
  if (!Array.isArray(operations)) throw new LxpodError('invalid', 'the patch must be a list of operations');
  for (const each of operations as unknown[]) {
    const { op, path } = isObject(each) ? each : ({} as JsonObject);
    if (OPERATIONS.includes(op) && typeof path === 'string' && /^(?:\/|$)/.test(path)) continue;
    throw new LxpodError(
      'invalid',
      `${formatValue(each)} needs a path that starts with /, and an op out of ${OPERATIONS.join(', ')}`,
    );
  }
  return operations as Operation[];
}

/**
 * Applies an RFC 6902 patch with Kyverno's extensions: a negative index counts from the end, removing a missing path is
 * not an error, and `add` creates missing parents.
 */
function applyKyvernoJsonPatch(object: unknown, operations: readonly Operation[], budget: Budget): unknown {
  return operations.reduce((document, operation) => {
    budget.spendOn(document);
    return applyJsonPatch(document, toStrictOperations(document, operation), { isStrict: true });
  }, object);
}

/** Translates one of Kyverno's operations to standard RFC 6902 operations. */
function toStrictOperations(document: unknown, operation: Operation): JsonObject[] {
  const { op } = operation;
  const steps = operation.path.split('/').slice(1);
  const parents: JsonObject[] = [];
  let [path, value] = ['', document];
  for (const [at, spelled] of steps.entries()) {
    const next = steps[at + 1];
    const found = followStep(value, spelled, op === 'add' && next === undefined);
    [path, value] = [`${path}/${found.step}`, found.value];
    if (op === 'remove' && value === undefined) return [];
    if (op === 'add' && next !== undefined && value == null) {
      value = /^(?:-|-?\d+)$/.test(next) ? [] : {};
      parents.push({ op, path, value });
    }
  }
  return [...parents, { value: null, ...operation, path }];
}
