// The plan modifier for all attributes. It follows Terraform's rules for a valid plan: the blocks are those of the
// configuration, and a configured attribute has either its configured value or its prior one. The prior value is kept
// whenever both mean the same, which terraform-plugin-framework calls semantic equality.
import { isDeepStrictEqual } from 'node:util';
import { type AttributeMapping, type Mapping, RESOURCE_MAPPINGS } from '../model/mapping.ts';
import { emptyBlock } from '../model/normalize.ts';
import { blocksOf, hasUnknown, isValues, type Path, UNKNOWN, type Value, type Values } from '../plugin/values.ts';

/** A block as configured and as in the prior state, each both as written and in canonical form. */
interface BlockVersions {
  readonly config: Values;
  readonly canonicalConfig: Values;
  readonly prior?: Values;
  readonly canonicalPrior?: Values;
}

interface PlanModifierOptions {
  /** Whether to keep an attribute's prior value even though the configuration differs. */
  readonly keepsPrior?: (attribute: AttributeMapping) => boolean;
  /** If true, a default that depends on other fields is planned as unknown. */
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
      values[name] = configured.map((config, at) => {
        if (!isValues(config)) return config;
        const canonicalConfig = blocksOf(versions.canonicalConfig, name)[at] ?? emptyBlock(mapping);
        const canonicalPrior = blocksOf(versions.canonicalPrior, name)[at] ?? emptyBlock(mapping);
        const prior = blocksOf(versions.prior, name)[at];
        return planBlock({ config, canonicalConfig, prior, canonicalPrior }, options, mapping.children);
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

/** Returns only the nested blocks of `values`, without any attributes. */
export function blockStructure(values: Values, mappings = RESOURCE_MAPPINGS): Values {
  const structure: Values = {};
  for (const { name, children } of mappings) {
    if (children) structure[name] = blocksOf(values, name).map((block) => blockStructure(block, children));
  }
  return structure;
}

/** Returns the paths of the attributes that differ, and of the block lists whose lengths differ. */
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
