import { isDeepStrictEqual } from 'node:util';

import { getOwn, isObject, type JsonObject, setOwn } from '../../../base/json.ts';
import { Budget } from '../engine/limits.ts';
import { toAdmissionRequest, getRequestObject } from '../engine/request.ts';
import type { AnyObject, PolicyContext, RuleResponse } from '../engine/types.ts';
import { LazyMap, search } from '../jmespath/search.ts';
import type { FunctionContext } from '../jmespath/signature.ts';
import { extractImages } from './images.ts';
import type { Exclusion, Rule } from './spec.ts';

/** One rule at work on one request. */
export interface RuleRun extends FunctionContext {
  readonly context: PolicyContext;
  /** Variables that the caller supplies, which stand in for lookups. */
  readonly overrides: JsonObject;
  /** The same for one element of a loop. */
  overridesAt(element: number): JsonObject;
}

/** The variables that an expression sees. Each scope adds one to its parent's, and works it out when it is first read. */
export class Scope extends LazyMap {
  readonly run: RuleRun;
  readonly #parent: Scope | JsonObject;
  readonly #name: string;
  #load: (() => unknown) | undefined;
  #value: unknown;

  constructor(run: RuleRun, parent: Scope | JsonObject, name: string, load: () => unknown) {
    super();
    this.run = run;
    this.#parent = parent;
    this.#name = name;
    this.#load = load;
  }

  read(key: string): unknown {
    if (key !== this.#name) return this.#parent instanceof Scope ? this.#parent.read(key) : getOwn(this.#parent, key);
    if (this.#load) [this.#value, this.#load] = [this.#load(), undefined];
    return this.#value;
  }

  readAll(): JsonObject {
    const inherited = this.#parent instanceof Scope ? this.#parent.readAll() : this.#parent;
    return { ...inherited, [this.#name]: this.read(this.#name) };
  }

  withLazy(name: string, load: () => unknown): Scope {
    return new Scope(this.run, this, name, load);
  }

  with(name: string, value: unknown): Scope {
    return this.withLazy(name, () => value);
  }

  /** `request.object`, with what the caller's values and earlier mutations made of it. */
  get object(): AnyObject | undefined {
    const object = (this.read('request') as JsonObject | undefined)?.['object'];
    return isObject(object) ? object : undefined;
  }

  withObject(object: AnyObject): Scope {
    return this.with('request', { ...(this.read('request') as JsonObject), object });
  }

  /** With those of the caller's variables that have another value for this element of a loop. */
  forElement(index: number): Scope {
    const { run } = this;
    if (index === 0 || Object.keys(run.overrides).length === 0) return this;
    return Object.entries(run.overridesAt(index))
      .filter(([name, value]) => !isDeepStrictEqual(value, run.overrides[name]))
      .reduce<Scope>((scope, [name, value]) => scope.with(name, deepMerge(scope.read(name), value)), this);
  }

  query(expression: string): unknown {
    return search(expression, this, this.run);
  }
}

export function createRootScope(context: PolicyContext, where: { policy: AnyObject; rule: Rule }): Scope {
  const { request, resolver } = context;
  const { name: policy = '' } = where.policy.metadata ?? {};
  const overridesAt = (element: number): JsonObject =>
    expandDottedKeys(resolver.values({ policy, rule: where.rule.name, resource: request.name, element }) ?? {});
  const overrides = overridesAt(0);
  const run = { context, overrides, overridesAt, budget: new Budget(), now: () => resolver.now() };
  const [, serviceAccountNamespace = '', serviceAccountName = ''] =
    /^system:serviceaccount:([^:]*):([^:]*)/.exec(request.user?.username ?? '') ?? [];
  const variables = {
    request: {
      namespace: '',
      ...toAdmissionRequest(request),
      object: request.object ?? null,
      oldObject: request.oldObject ?? null,
      roles: request.user?.roles ?? null,
      clusterRoles: request.user?.clusterRoles ?? null,
    },
    serviceAccountName,
    serviceAccountNamespace,
  };
  return new Scope(run, deepMerge(variables, overrides) as JsonObject, 'images', () =>
    deepMerge(extractImages(getRequestObject(request), where.rule.imageExtractors, run), overrides['images']),
  );
}

export type Outcome = Omit<RuleResponse, 'rule' | 'action'>;

/** What a rule does once it matches and its preconditions hold. `excused` are the controls that exceptions waive. */
export type RuleHandler = (scope: Scope, exclusions: readonly Exclusion[]) => Outcome[];

// Variables that a caller gives by dotted name, in place of what a rule would work out.

/** Turns `{'a.b': 1}` into `{a: {b: 1}}`. Double quotes keep a dot in a key. */
export function expandDottedKeys(values: Readonly<JsonObject>): JsonObject {
  let nested: unknown = {};
  for (const [name, value] of Object.entries(values)) {
    const keys = name.match(/"[^"]*"|[^.]+/g) ?? [];
    nested = deepMerge(
      nested,
      keys.reduceRight((inner, key) => ({ [key.replace(/^"(.*)"$/, '$1')]: inner }), value),
    );
  }
  return isObject(nested) ? nested : {};
}

/** Merges maps at every depth. Elsewhere what is above wins, if it is set. */
export function deepMerge(below: unknown, above: unknown): unknown {
  if (!isObject(below) || !isObject(above)) return above === undefined ? below : above;
  const merged = { ...below };
  for (const [key, value] of Object.entries(above)) setOwn(merged, key, deepMerge(getOwn(below, key), value));
  return merged;
}
