// The variables that a rule's JMESPath expressions see, which Kyverno calls the JSON context.
import { isDeepStrictEqual } from 'node:util';
import { LxpodError } from '../../../base/errors.ts';
import { formatValue, getOwn, isObject, type JsonObject, setOwn } from '../../../base/json.ts';
import { templatePath } from '../engine/autogen.ts';
import { type ImageName, parseImageName } from '../engine/image-name.ts';
import { Budget } from '../engine/limits.ts';
import { getRequestObject, toAdmissionRequest } from '../engine/request.ts';
import type { AnyObject, PolicyContext, RuleOutcome } from '../engine/types.ts';
import { LazyMap, search } from '../jmespath/search.ts';
import type { FunctionContext } from '../jmespath/signature.ts';
import type { Exclusion } from '../pod-security/standard.ts';
import type { Rule } from './spec.ts';

/** The state of one rule's evaluation of one request. */
interface RuleRun extends FunctionContext {
  readonly context: PolicyContext;
  /** Variables from a test's values file, which replace lookups. */
  readonly overrides: JsonObject;
  /** The overrides for one element of a `foreach`. */
  overridesAt(element: number): JsonObject;
}

/** An immutable chain of variables. Each scope adds one variable to its parent's, and computes it on first read. */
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

  /** `request.object`, including overrides and earlier mutations. */
  get object(): AnyObject | undefined {
    const object = (this.read('request') as JsonObject | undefined)?.['object'];
    return isObject(object) ? object : undefined;
  }

  withObject(object: AnyObject): Scope {
    return this.with('request', { ...(this.read('request') as JsonObject), object });
  }

  /** Returns the scope with the overrides that differ for this element of a `foreach`. */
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

/** Returns the scope with Kyverno's built-in variables: `request`, `images` and the ServiceAccount's. */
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

/**
 * Evaluates a rule that matches and whose preconditions hold. `exclusions` are the Pod Security controls that
 * exceptions waive.
 */
export type RuleHandler = (scope: Scope, exclusions: readonly Exclusion[]) => RuleOutcome[];

/** Turns `{'a.b': 1}` into `{a: {b: 1}}`. Double quotes keep a dot in a key. */
export function expandDottedKeys(values: Readonly<JsonObject>): JsonObject {
  let nested: unknown = {};
  for (const [name, value] of Object.entries(values)) {
    const keys = name.match(/"[^"]*"|[^.]+/g) ?? [];
    const branch = keys.reduceRight((inner, key) => ({ [key.replace(/^"(.*)"$/, '$1')]: inner }), value);
    nested = deepMerge(nested, branch);
  }
  return isObject(nested) ? nested : {};
}

/** Merges maps recursively. For other values, `above` wins if it is defined. */
export function deepMerge(below: unknown, above: unknown): unknown {
  if (!isObject(below) || !isObject(above)) return above === undefined ? below : above;
  const merged = { ...below };
  for (const [key, value] of Object.entries(above)) setOwn(merged, key, deepMerge(getOwn(below, key), value));
  return merged;
}

export type Images = Record<string, Record<string, ImageName & { jsonPointer: string }>>;

function standardExtractors(kind: string): NonNullable<Rule['imageExtractors']>[string] {
  const path = templatePath(kind);
  if (!path) return [];
  return ['initContainers', 'containers', 'ephemeralContainers'].map((name) => ({
    name,
    path: [...path, 'spec', name, '*'].join('/'),
    key: 'name',
    value: 'image',
  }));
}

/** Builds the variable `images`, which is keyed by list, such as `containers`, and then by container name. */
function extractImages(object: AnyObject, extractors: Rule['imageExtractors'], functions: FunctionContext): Images {
  const { kind = '' } = object;
  const images: Images = {};
  for (const extractor of getOwn(extractors, kind) ?? standardExtractors(kind)) {
    const { name = 'custom', key, jmesPath } = extractor;
    const steps = extractor.path.split('/').flatMap((step) => step.trim() || []);
    const field = extractor.value ?? steps.pop() ?? '';
    for (const [pointer, parent] of mapsAt(object, steps, '')) {
      const written = getOwn(parent, field);
      if (typeof written !== 'string' || written.trim() === '') continue;
      const image = parseImageName(jmesPath ? String(search(jmesPath, written, functions)) : written);
      if (!image) throw new LxpodError('invalid', `${formatValue(written)} is not an image's name`);
      const jsonPointer = `${pointer}/${field}`;
      const group = getOwn(images, name) ?? {};
      setOwn(group, key ? String(getOwn(parent, key)) : jsonPointer, { ...image, jsonPointer });
      setOwn(images, name, group);
    }
  }
  return images;
}

function* mapsAt(value: unknown, [step, ...rest]: string[], pointer: string): Generator<[string, JsonObject]> {
  if (typeof value !== 'object' || value === null) return;
  if (step === undefined) {
    if (isObject(value)) yield [pointer, value];
    return;
  }
  for (const key of step === '*' ? Object.keys(value) : [step]) {
    yield* mapsAt(getOwn(value as JsonObject, key), rest, `${pointer}/${key}`);
  }
}
