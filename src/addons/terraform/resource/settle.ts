// Chooses each value of a plan, within Terraform's rule: the blocks are the configuration's, and an attribute that the
// configuration sets keeps that value, or else the one that the state has.
import { isDeepStrictEqual } from 'node:util';
import { blocksOf, hasUnknown, isValues, type Path, UNKNOWN, type Value, type Values } from '../plugin/values.ts';
import { blank } from '../values/canonical.ts';
import { type Leaf, type Part, RESOURCE_PARTS } from '../values/model.ts';

/** One block, four times. */
export interface Sides {
  readonly config: Values;
  /** The canonical form of `config`. */
  readonly wanted: Values;
  readonly prior?: Values;
  /** The canonical form of `prior`. */
  readonly had?: Values;
}

export interface SettleOptions {
  /** Takes the prior value for as good as the wanted one, although they differ. */
  readonly isAsGood?: (leaf: Leaf) => boolean;
  /** Whether a default that depends on other values can't be told yet. */
  readonly isUnsure?: boolean;
}

export function settle(sides: Sides, options: SettleOptions = {}, parts = RESOURCE_PARTS): Values {
  const values: Values = {};
  for (const part of parts) {
    const { name } = part;
    const written = sides.config[name] ?? null;
    if (!part.parts) values[name] = settleLeaf(part, sides, options);
    else if (!Array.isArray(written)) values[name] = written;
    else {
      const [wanted, prior, had] = [sides.wanted, sides.prior, sides.had].map((side) => blocksOf(side, name));
      values[name] = written.map((config, at) => {
        if (!isValues(config)) return config;
        const block = {
          config,
          wanted: wanted?.[at] ?? blank(part),
          prior: prior?.[at],
          had: had?.[at] ?? blank(part),
        };
        return settle(block, options, part.parts);
      });
    }
  }
  return values;
}

function settleLeaf(leaf: Leaf, { config, wanted, prior, had }: Sides, options: SettleOptions): Value {
  const { name } = leaf;
  const written = config[name] ?? null;
  if (hasUnknown(written)) return written;
  const isSame = leaf.isComputed || isDeepStrictEqual(wanted[name], had?.[name]) || options.isAsGood?.(leaf);
  const before = prior?.[name] ?? null;
  if (prior && isSame && (written === null || before !== null)) return before;
  if (written !== null) return written;
  return leaf.isComputed || (leaf.isDerived && options.isUnsure) ? UNKNOWN : (wanted[name] ?? null);
}

/** The blocks of these values, with no attribute set. */
export function outline(values: Values, parts = RESOURCE_PARTS): Values {
  const branches = parts.filter((part) => part.parts !== undefined);
  return Object.fromEntries(
    branches.map((part) => [part.name, blocksOf(values, part.name).map((each) => outline(each, part.parts))]),
  );
}

/** The attributes that differ, and the lists of blocks whose lengths do. */
export function differences(a: Values, b: Values, parts: readonly Part[] = RESOURCE_PARTS): Path[] {
  return parts.flatMap((part): Path[] => {
    const { name } = part;
    if (isDeepStrictEqual(a[name], b[name])) return [];
    const [first, second] = [blocksOf(a, name), blocksOf(b, name)];
    if (!part.parts || first.length !== second.length || first.length === 0) return [[name]];
    return first.flatMap((each, at) =>
      differences(each, second[at] ?? {}, part.parts).map((path) => [name, at, ...path]),
    );
  });
}
