// `generate` rules. They only build objects; the API server's background controller writes them.
import { LxpodError } from '../../../base/errors.ts';
import { copyJson, formatValue, isObject } from '../../../base/json.ts';
import type { Field } from '../../machinery/field.ts';
import { BUILT_IN_RESOURCES } from '../../machinery/schema/catalog.ts';
import { apiVersionOf } from '../../types/group-version.ts';
import { MAX_GENERATED } from '../engine/limits.ts';
import { guessPlural } from '../engine/request.ts';
import type { AnyObject } from '../engine/types.ts';
import { compileElements, compilePreconditions } from './context-loader.ts';
import { matchesSelector, parseKind } from './match.ts';
import type { RuleHandler, Scope } from './scope.ts';
import type { GeneratePattern, Generation } from './spec.ts';
import { compileTemplate, type Template } from './variables.ts';

export function compileGeneration(field: Field<Generation>): RuleHandler {
  const { foreach, synchronize = false } = field.value;
  const generators = foreach
    ? field.list('foreach').map((loop): Template<AnyObject[]> => {
        const elements = compileElements(loop, 0);
        const [preconditions, generate] = [compilePreconditions(loop), compileGeneratePattern(loop)];
        return (outer) =>
          elements(outer)
            .flatMap((element) => preconditions(element.scope) ?? [])
            .flatMap(generate);
      })
    : [compileGeneratePattern(field)];
  return (scope) => {
    const generated = generators.flatMap((generate) => generate(scope));
    if (generated.length > MAX_GENERATED)
      throw new LxpodError('invalid', `a rule may generate ${MAX_GENERATED} objects at most`);
    scope.run.budget.spendOn(generated);
    const names = generated.map(({ kind, metadata }) => `${kind}/${metadata?.name}`);
    return [{ status: 'pass', message: `generated ${names.join(', ') || 'nothing'}`, generated, synchronize }];
  };
}

function compileGeneratePattern(field: Field<GeneratePattern>): Template<AnyObject[]> {
  const { apiVersion, kind, namespace, name, data, clone, cloneList } = field.value;
  const sources = [data, clone?.name, cloneList?.kinds?.length].filter(Boolean).length;
  if (sources > 1) field.invalid('needs just one of data, clone, cloneList');
  if (!cloneList?.kinds?.length) for (const key of ['kind', 'name'] as const) field.at(key).require();
  const template = compileTemplate<GeneratePattern>(
    field.with({ apiVersion, kind, namespace, name, data, clone, cloneList }),
  );
  return (scope) => generate(template(scope), scope);
}

function generate(pattern: GeneratePattern, scope: Scope): AnyObject[] {
  const { kind = '', apiVersion = servedVersion(kind), name, namespace, data, clone, cloneList } = pattern;
  const existing = (type: { apiVersion: string; kind: string }, from = ''): readonly AnyObject[] => {
    const { resolver } = scope.run.context;
    const plural = resolver.resource(type.apiVersion, type.kind)?.plural ?? guessPlural(type.kind);
    return resolver.list({ apiVersion: type.apiVersion, plural, namespace: from });
  };
  if (cloneList?.kinds?.length) {
    return cloneList.kinds
      .map(parseKind)
      .map(({ group, version, kind: each }) => ({
        kind: each,
        apiVersion: version === '*' ? servedVersion(each) : apiVersionOf({ group: group.replace('*', ''), version }),
      }))
      .flatMap((type) => existing(type, cloneList.namespace))
      .filter(({ metadata }) => matchesSelector(cloneList.selector ?? {}, metadata?.labels))
      .map((source) => cloneObject(source, { name: source.metadata?.name, namespace }));
  }
  if (typeof name !== 'string' || !name)
    throw new LxpodError('invalid', `${formatValue(name)} is no name for a ${kind}`);
  if (!clone?.name) {
    const metadata = { ...(isObject(data?.['metadata']) && data['metadata']), name, ...(namespace && { namespace }) };
    return [{ ...data, apiVersion, kind, metadata }];
  }
  const source = existing({ apiVersion, kind }, clone.namespace).find(({ metadata }) => metadata?.name === clone.name);
  if (!source)
    throw new LxpodError(
      'not-found',
      `there is no ${kind} ${formatValue(`${clone.namespace ?? ''}/${clone.name}`)} to clone`,
    );
  return [cloneObject(source, { name, namespace })];
}

function servedVersion(kind: string): string {
  return BUILT_IN_RESOURCES.find((resource) => resource.kind === kind)?.apiVersion ?? '';
}

/** Copies an object without the metadata that the API server set on it. */
function cloneObject(source: AnyObject, { name, namespace }: { name?: string; namespace?: string }): AnyObject {
  const { labels, annotations } = source.metadata ?? {};
  return copyJson({ ...source, metadata: { name, namespace: namespace || undefined, labels, annotations } });
}
