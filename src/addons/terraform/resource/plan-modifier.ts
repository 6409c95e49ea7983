// Chooses each value of a plan, within Terraform's rule: the blocks are the configuration's, and an attribute that the
// configuration sets keeps that value, or else the one that the state has.
import { isDeepStrictEqual } from 'node:util';
import { type AttributeMapping, type Mapping, RESOURCE_MAPPINGS } from '../model/mapping.ts';
import { emptyBlock } from '../model/normalize.ts';
import { blocksOf, hasUnknown, isValues, type Path, UNKNOWN, type Value, type Values } from '../plugin/values.ts';

/** One block, four times. */
export interface BlockVersions {
  readonly config: Values;
  /** The canonical form of `config`. */
  readonly canonicalConfig: Values;
  readonly prior?: Values;
  /** The canonical form of `prior`. */
  readonly canonicalPrior?: Values;
}

export interface PlanModifierOptions {
  /** Takes the prior value for as good as the wanted one, although they differ. */
  readonly keepsPrior?: (attribute: AttributeMapping) => boolean;
  /** Whether a default that depends on other values can't be told yet. */
  readonly hasUnknownInputs?: boolean;
}

export function planBlock(
  versions: BlockVersions,
  options: PlanModifierOptions = {},
  mappings = RESOURCE_MAPPINGS,
): Values {
  const values: Values = {};
  for (const mapping of mappings) {
    const { name } = mapping;
    const configured = versions.config[name] ?? null;
    if (!mapping.children) values[name] = planAttribute(mapping, versions, options);
    else if (!Array.isArray(configured)) values[name] = configured;
    else {
      const [canonicalConfig, prior, canonicalPrior] = [
        versions.canonicalConfig,
        versions.prior,
        versions.canonicalPrior,
      ].map((version) => blocksOf(version, name));
      values[name] = configured.map((config, at) => {
        if (!isValues(config)) return config;
        const block = {
          config,
          canonicalConfig: canonicalConfig?.[at] ?? emptyBlock(mapping),
          prior: prior?.[at],
          canonicalPrior: canonicalPrior?.[at] ?? emptyBlock(mapping),
        };
        return planBlock(block, options, mapping.children);
      });
    }
  }
  return values;
}

function planAttribute(
  attribute: AttributeMapping,
  { config, canonicalConfig, prior, canonicalPrior }: BlockVersions,
  options: PlanModifierOptions,
): Value {
  const { name } = attribute;
  const configured = config[name] ?? null;
  if (hasUnknown(configured)) return configured;
  const isSame =
    attribute.isComputed ||
    isDeepStrictEqual(canonicalConfig[name], canonicalPrior?.[name]) ||
    options.keepsPrior?.(attribute);
  const before = prior?.[name] ?? null;
  if (prior && isSame && (configured === null || before !== null)) return before;
  if (configured !== null) return configured;
  return attribute.isComputed || (attribute.isDerived && options.hasUnknownInputs)
    ? UNKNOWN
    : (canonicalConfig[name] ?? null);
}

/** The blocks of these values, with no attribute set. */
export function blockStructure(values: Values, mappings = RESOURCE_MAPPINGS): Values {
  const branches = mappings.filter((mapping) => mapping.children !== undefined);
  return Object.fromEntries(
    branches.map((mapping) => [
      mapping.name,
      blocksOf(values, mapping.name).map((each) => blockStructure(each, mapping.children)),
    ]),
  );
}

/** The attributes that differ, and the lists of blocks whose lengths do. */
export function changedPaths(a: Values, b: Values, mappings: readonly Mapping[] = RESOURCE_MAPPINGS): Path[] {
  return mappings.flatMap((mapping): Path[] => {
    const { name } = mapping;
    if (isDeepStrictEqual(a[name], b[name])) return [];
    const [first, second] = [blocksOf(a, name), blocksOf(b, name)];
    if (!mapping.children || first.length !== second.length || first.length === 0) return [[name]];
    return first.flatMap((each, at) =>
      changedPaths(each, second[at] ?? {}, mapping.children).map((path) => [name, at, ...path]),
    );
  });
}
