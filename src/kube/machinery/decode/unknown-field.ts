import { formatValue, getOwn } from '../../../base/json.ts';
import { type Field, formatSegment } from '../field.ts';
import { MAX_ERRORS } from '../limits.ts';
import { getFieldSchema, resolveRef, type Schema } from '../schema/schema.ts';
import { didYouMean } from '../suggest.ts';

const SEARCH_DEPTH = 4;

/** Reports a field that is not in the schema, with a hint at the name or the place that was probably meant. */
export function reportUnknownField(field: Field, root: Schema): void {
  if (field.errors.length >= MAX_ERRORS) return;
  field.report('Unknown', `unknown field ${formatValue(field.key)}`, unknownFieldHint(field, root));
}

function unknownFieldHint({ key, path }: Field, root: Schema): string | undefined {
  const ancestors = [{ name: '', schema: resolveRef(root) }];
  for (const segment of path.slice(0, -1)) {
    const { name, schema } = ancestors[0] ?? { name: '', schema: root };
    const child = typeof segment === 'number' ? schema.items : getFieldSchema(schema, segment);
    ancestors.unshift({ name: name + formatSegment(segment), schema: resolveRef(child ?? {}) });
  }
  const [parent, ...above] = ancestors;
  const siblings = Object.keys(parent?.schema.properties ?? {});
  const belongs = (place: string | undefined): string | undefined =>
    place === undefined ? undefined : `It belongs ${place ? `in ${place.slice(1)}` : 'at the top level'}.`;
  const singular = (name: string): string => name.toLowerCase().replace(/s$/, '');
  const sameWords = siblings.filter((name) => singular(name) === singular(key));
  return (
    didYouMean(key, sameWords) ??
    belongs(findBelow(key, ancestors.slice(0, 1), 1)) ??
    belongs(above.find(({ schema }) => getOwn(schema.properties, key))?.name) ??
    didYouMean(key, siblings) ??
    belongs(findBelow(key, above, 1) ?? findBelow(key, ancestors.slice(0, 1), SEARCH_DEPTH))
  );
}

/** Returns the shallowest path that has the field `key`, at most `depth` levels below the schemas in `level`. */
function findBelow(key: string, level: { name: string; schema: Schema }[], depth: number): string | undefined {
  if (depth === 0) return undefined;
  const next = level.flatMap(({ name, schema }) =>
    Object.entries(schema.properties ?? {})
      .filter(([child]) => child !== 'status')
      .map(([child, each]) => ({
        name: `${name}.${child}${each.items ? '[]' : ''}`,
        schema: resolveRef(each.items ?? each),
      })),
  );
  return next.find(({ schema }) => getOwn(schema.properties, key))?.name ?? findBelow(key, next, depth - 1);
}
