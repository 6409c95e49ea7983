// Extends a rule's scope: with its `context` entries, each loaded when an expression first reads it, and with the
// elements of a `foreach`.
import { errorMessage, hasCode, LxpodError } from '../../../base/errors.ts';
import { formatValue } from '../../../base/json.ts';
import type { Field } from '../../machinery/field.ts';
import { matchesFields, matchesLabels, parseFieldSelector, parseLabelSelector } from '../../machinery/selector.ts';
import { valueAt } from '../engine/paths.ts';
import type { AnyObject, Resolver, ServiceCall } from '../engine/types.ts';
import { ExpressionError, search } from '../jmespath/search.ts';
import { toText } from '../jmespath/strings.ts';
import { compileConditions } from './conditions.ts';
import type { Scope } from './scope.ts';
import type { ContextEntry, ForEach } from './spec.ts';
import { compileExpression, compileTemplate, compileText, type Template } from './variables.ts';

const SOURCES = ['variable', 'configMap', 'apiCall', 'imageRegistry', 'globalReference'] as const;
const MAX_ENTRIES = 500;

type Source<Key extends keyof ContextEntry> = Field<NonNullable<ContextEntry[Key]>>;

function compileContextLoader(field: Field<ContextEntry[] | undefined>): (scope: Scope) => Scope {
  field.atMostItems(MAX_ENTRIES);
  const entries = field.items().map((entry) => ({ ...entry.value, load: compileEntry(entry) }));
  return (outer) =>
    entries.reduce((scope, { name, variable, load }) => {
      const { overrides, budget } = scope.run;
      if (!variable && Object.hasOwn(overrides, name)) return scope;
      return scope.withLazy(name, () => {
        try {
          const value = load(scope);
          // Charge by size, because a chain of variables that each contain the previous one twice grows exponentially.
          if (variable) budget.spendOn(value);
          return value;
        } catch (cause) {
          const message = `the variable ${formatValue(name)} has no value: ${errorMessage(cause)}`;
          throw new LxpodError('failed', message, { cause });
        }
      });
    }, outer);
}

function compileEntry(entry: Field<ContextEntry>): Template {
  if (SOURCES.filter((source) => entry.value[source]).length !== 1)
    entry.invalid(`needs exactly one of ${SOURCES.join(', ')}`);
  const [variable, configMap, call] = [entry.get('variable'), entry.get('configMap'), entry.get('apiCall')];
  if (variable) return compileVariable(variable);
  if (configMap) return compileConfigMap(configMap);
  if (call) return compileCall(call);
  const image = entry.get('imageRegistry');
  if (image) {
    const reference = compileText(image.at('reference'));
    return withJmesPath(image.at('jmesPath'), (scope) => scope.run.context.resolver.image(reference(scope)));
  }
  const global = entry.at('globalReference');
  const name = compileText(global.at('name'));
  return withJmesPath(global.at('jmesPath'), (scope) => {
    const [entryName = '', projection] = name(scope).split('.');
    return scope.run.context.resolver.globalContext(entryName, projection);
  });
}

function withJmesPath(jmesPath: Field<string | undefined>, load: Template): Template {
  const expression = compileExpression(jmesPath);
  return jmesPath.value ? (scope) => search(expression(scope), load(scope), scope.run) : load;
}

function compileVariable(field: Source<'variable'>): Template {
  const { value, jmesPath, default: defaultValue } = field.value;
  const fallback = compileTemplate(field.at('default'));
  const source = value == null ? (scope: Scope) => (jmesPath ? scope : null) : compileTemplate(field.at('value'));
  const load = withJmesPath(field.at('jmesPath'), source);
  return (scope) => {
    let result: unknown;
    try {
      result = load(scope);
    } catch (error) {
      if (defaultValue == null || !(error instanceof ExpressionError)) throw error;
    }
    result ??= fallback(scope);
    if (result == null) throw new ExpressionError('it is null, and has no default');
    return result;
  };
}

function compileConfigMap(field: Source<'configMap'>): Template {
  const [nameOf, namespaceOf] = [compileText(field.at('name')), compileText(field.at('namespace'))];
  return (scope) => {
    const { confinedTo = 'default', resolver } = scope.run.context;
    const [name, namespace] = [nameOf(scope), namespaceOf(scope) || confinedTo];
    const found = resolver.get({ apiVersion: 'v1', plural: 'configmaps', namespace, name });
    if (!found) throw new LxpodError('not-found', `there is no ConfigMap ${formatValue(`${namespace}/${name}`)}`);
    return { data: found['data'] ?? null, metadata: found.metadata };
  };
}

function compileCall(field: Source<'apiCall'>): Template {
  const { urlPath, service, method = 'GET', data, default: defaultValue } = field.value;
  if (!urlPath === !service) field.invalid('needs exactly one of urlPath, service');
  const urlOf = compileText(service ? field.at('service').at('url') : field.at('urlPath'));
  const pairs = compileTemplate<{ key: string; value: unknown }[]>(field.at('data'));
  return withJmesPath(field.at('jmesPath'), (scope) => {
    const { confinedTo, resolver } = scope.run.context;
    const body = data && Object.fromEntries(pairs(scope).map(({ key, value }) => [key, value]));
    try {
      return callApi({ method, url: urlOf(scope), body }, resolver, confinedTo);
    } catch (error) {
      if (defaultValue == null || !hasCode(error, 'not-found', 'unavailable')) throw error;
      return defaultValue;
    }
  });
}

const PATH = /^\/(?:api\/(v1)|apis\/([^/]+\/[^/]+))(?:\/namespaces\/([^/]+))?\/([^/]+)(?:\/([^/]+))?\/?$/;

/** Answers an `apiCall` from the resolver's mocks or, for a GET of an API path, from its objects. */
function callApi(call: ServiceCall, resolver: Resolver, confinedTo?: string): unknown {
  const [path = '', query] = call.url.trim().split('?');
  const [, core, apiVersion = core, namespace = '', plural, name] = PATH.exec(path) ?? [];
  if (confinedTo !== undefined && path.startsWith('/') && namespace !== confinedTo) {
    throw new LxpodError(
      'invalid',
      `a policy in the namespace ${formatValue(confinedTo)} can't read ${formatValue(path)}`,
    );
  }
  try {
    return resolver.call(call);
  } catch (error) {
    if (!hasCode(error, 'unsupported') || call.method !== 'GET' || !apiVersion || !plural) throw error;
  }
  const type = resolver.resource(apiVersion, plural);
  const found = type && name ? resolver.get({ apiVersion, plural, namespace, name }) : undefined;
  if (!type || (name && !found)) throw new LxpodError('not-found', `nothing is at ${formatValue(path)}`);
  if (found) return found;

  const parameters = new URLSearchParams(query);
  const labels = parseLabelSelector(parameters.get('labelSelector') ?? '');
  const fields = parseFieldSelector(parameters.get('fieldSelector') ?? '');
  const matches = (item: AnyObject): boolean =>
    matchesLabels(labels, item.metadata?.labels) &&
    matchesFields(fields, (field) => toText(valueAt(item, field.split('.')) ?? ''));
  const items = resolver.list({ apiVersion, plural, namespace }).filter(matches);
  return { apiVersion, kind: `${type.kind}List`, metadata: {}, items };
}

/** Returns the scope extended with the `context` variables, or `undefined` if the preconditions don't hold. */
type Preconditions = (scope: Scope) => Scope | undefined;

export function compilePreconditions(field: Field<Omit<ForEach, 'list'>>): Preconditions {
  const extend = compileContextLoader(field.at('context'));
  const preconditions = compileConditions(field.at('preconditions'));
  return (outer) => {
    const scope = extend(outer);
    return preconditions(scope).holds ? scope : undefined;
  };
}

export interface Element {
  readonly value: unknown;
  /** The scope with `element` and `elementIndex`, but without the loop's own `context`. */
  readonly scope: Scope;
}

/** Compiles a `foreach` list. A value that is not a list counts as one element, and null as none. */
export function compileElements(field: Field<ForEach>, depth: number): (scope: Scope) => Element[] {
  const list = compileExpression(field.at('list'));
  return (outer) => {
    const found = outer.query(list(outer));
    const values: unknown[] = Array.isArray(found) ? found : [found];
    outer.run.budget.spend(values.length * 4);
    return values.flatMap((value, index) => {
      if (value === null) return [];
      const scope = outer
        .forElement(index)
        .with(`element${depth}`, value)
        .with(`elementIndex${depth}`, index)
        .with('element', value)
        .with('elementIndex', index);
      return [{ value, scope }];
    });
  };
}
