// `mutate` rules, which patch the request's object, or with `targets` existing objects.
import { isDeepStrictEqual } from 'node:util';
import { errorMessage, LxpodError } from '../../../base/errors.ts';
import { formatValue, isObject } from '../../../base/json.ts';
import type { Field } from '../../machinery/field.ts';
import { findBuiltInResource } from '../../machinery/schema/catalog.ts';
import type { LabelSelector } from '../../types/meta.ts';
import type { AnyObject } from '../engine/types.ts';
import { matchesWildcard } from '../engine/wildcard.ts';
import { compileElements, compilePreconditions } from './foreach.ts';
import { applyKyvernoJsonPatch, parseOperations } from './json-patch.ts';
import { matchesSelector } from './match.ts';
import type { Outcome, RuleHandler, Scope } from './scope.ts';
import type { Mutation, ObjectName, Patch } from './spec.ts';
import { resolveAnchors, strategicMerge } from './strategic-merge.ts';
import { compileTemplate, compileText } from './variables.ts';

type Patcher = (scope: Scope, object: AnyObject) => AnyObject;

export function compileMutation(field: Field<Mutation>): RuleHandler {
  const patch = compilePatch(field, 0);
  const mutate = (scope: Scope, object: AnyObject): Outcome => {
    const patched = patch(scope, object);
    scope.run.budget.spendOn(patched);
    if (isDeepStrictEqual(patched, object)) return { status: 'skip', message: 'there is nothing to change' };
    return { status: 'pass', message: `mutated ${object.kind}/${object.metadata?.name ?? ''}`, patched };
  };
  if (!field.value.targets) return (scope) => (scope.object ? [mutate(scope, scope.object)] : []);

  const targets = field.list('targets').map((target) => {
    const { context: _context, preconditions: _preconditions, ...wanted } = target.value;
    return {
      wanted: compileTemplate<ObjectName & { selector?: LabelSelector }>(target.with(wanted)),
      preconditions: compilePreconditions(target),
    };
  });
  return (outer) =>
    targets.flatMap(({ wanted, preconditions }) =>
      findTargets(outer, wanted(outer)).map((target) => {
        const scope = preconditions(outer.with('target', target));
        return {
          ...(scope ? mutate(scope, target) : { status: 'skip', message: "the preconditions don't hold" }),
          target,
        };
      }),
    );
}

function findTargets(scope: Scope, wanted: ObjectName & { selector?: LabelSelector }): AnyObject[] {
  const { confinedTo, resolver } = scope.run.context;
  const { apiVersion = '', kind = '', name, namespace = confinedTo ?? '', selector = {} } = wanted;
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
