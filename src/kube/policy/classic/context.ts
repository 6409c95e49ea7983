// A rule's `context`: further variables, each worked out when an expression first reads it.
import { hasCode, LxpodError, errorMessage } from '../../../base/errors.ts';
import type { Field } from '../../manifest/field.ts';
import { formatValue } from '../../manifest/json.ts';
import { callApi } from '../api-call.ts';
import { ExpressionError } from '../jmespath/errors.ts';
import { search } from '../jmespath/search.ts';
import type { Scope } from './scope.ts';
import type { ContextEntry } from './spec.ts';
import { compileExpression, compileTemplate, compileText, type Template } from './template.ts';

const SOURCES = ['variable', 'configMap', 'apiCall', 'imageRegistry', 'globalReference'] as const;
const MAX_ENTRIES = 500;

type Source<Key extends keyof ContextEntry> = Field<NonNullable<ContextEntry[Key]>>;

export function compileContextLoader(field: Field<ContextEntry[] | undefined>): (scope: Scope) => Scope {
  field.atMostItems(MAX_ENTRIES);
  const entries = field.items().map((entry) => ({ ...entry.value, load: compileEntry(entry) }));
  return (outer) =>
    entries.reduce((scope, { name, variable, load }) => {
      const { overrides, budget } = scope.run;
      if (!variable && Object.hasOwn(overrides, name)) return scope;
      return scope.withLazy(name, () => {
        try {
          const value = load(scope);
          // Variables that each hold the one before twice would double without end.
          if (variable) budget.spendOn(value);
          return value;
        } catch (cause) {
          throw new LxpodError('failed', `the variable ${formatValue(name)} has no value: ${errorMessage(cause)}`, {
            cause,
          });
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
