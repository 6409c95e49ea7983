import type { Attribute, Block, NestedBlock, Type } from '../plugin/schema.ts';
import type { Leaf, Part } from './model.ts';

/** These parts as a configuration writes them. The provider fills in whatever is optional and left out. */
export function blockOf(parts: readonly Part[], { areRequired = false } = {}): Required<Omit<Block, 'description'>> {
  const attributes: Record<string, Attribute> = {};
  const blocks: Record<string, NestedBlock> = {};
  for (const part of parts) {
    if (!part.parts) attributes[part.name] = { type: part.type, use: useOf(part) };
    else
      blocks[part.name] = { ...blockOf(part.parts), count: part.isList ? 'any' : areRequired ? 'one' : 'at-most-one' };
  }
  return { attributes, blocks };
}

function useOf({ isComputed, isRequired }: Leaf): Attribute['use'] {
  return isComputed ? 'computed' : isRequired ? 'required' : 'either';
}

/** A part as a read-only value. */
export function typeOf(part: Part): Type {
  if (!part.parts) return part.type;
  return ['list', ['object', Object.fromEntries(part.parts.map((each) => [each.name, typeOf(each)]))]];
}
