import type { Attribute, Block, NestedBlock, Type } from '../plugin/schema.ts';
import type { AttributeMapping, Mapping } from './model.ts';

/** These parts as a configuration writes them. The provider fills in whatever is optional and left out. */
export function blockSchema(
  mappings: readonly Mapping[],
  { areRequired = false } = {},
): Required<Omit<Block, 'description'>> {
  const attributes: Record<string, Attribute> = {};
  const blocks: Record<string, NestedBlock> = {};
  for (const mapping of mappings) {
    if (!mapping.children) attributes[mapping.name] = { type: mapping.type, mode: attributeMode(mapping) };
    else
      blocks[mapping.name] = {
        ...blockSchema(mapping.children),
        count: mapping.isList ? 'any' : areRequired ? 'one' : 'at-most-one',
      };
  }
  return { attributes, blocks };
}

function attributeMode({ isComputed, isRequired }: AttributeMapping): Attribute['mode'] {
  return isComputed ? 'computed' : isRequired ? 'required' : 'optional-computed';
}

/** A part as a read-only value. */
export function computedType(mapping: Mapping): Type {
  if (!mapping.children) return mapping.type;
  return ['list', ['object', Object.fromEntries(mapping.children.map((each) => [each.name, computedType(each)]))]];
}
