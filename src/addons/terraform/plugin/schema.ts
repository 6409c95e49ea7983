// What a provider tells Terraform of its settings, resources and data sources.
import type { MessageInitShape } from '@bufbuild/protobuf';
import { isNumber } from '../../../base/json.ts';
import { type BlockSchema, NestedBlock_Nesting } from './tfplugin.gen.ts';
import { isValues, type Value, type Values } from './values.ts';

/** In the notation that travels. */
export type Type =
  'string' | 'number' | 'bool' | readonly ['list' | 'set' | 'map', Type] | readonly ['object', Record<string, Type>];

export interface Attribute {
  readonly type: Type;
  /** Who gives its value. With `either`, the provider does where the configuration doesn't. */
  readonly mode: 'required' | 'optional' | 'optional-computed' | 'computed';
  readonly description?: string;
  readonly sensitive?: boolean;
}

export interface Block {
  readonly attributes?: Readonly<Record<string, Attribute>>;
  readonly blocks?: Readonly<Record<string, NestedBlock>>;
  readonly description?: string;
}

export interface NestedBlock extends Block {
  /** All are lists, except a `group`: one object, which is there even if the configuration leaves it out. */
  readonly count: 'any' | 'at-most-one' | 'one' | 'group';
}

export function toProtoBlock({
  attributes = {},
  blocks = {},
  description,
}: Block): MessageInitShape<typeof BlockSchema> {
  return {
    description,
    attributes: Object.entries(attributes).map(([name, { type, mode, ...rest }]) => ({
      ...rest,
      name,
      type: Buffer.from(JSON.stringify(type)),
      required: mode === 'required',
      optional: mode === 'optional' || mode === 'optional-computed',
      computed: mode === 'computed' || mode === 'optional-computed',
    })),
    blocks: Object.entries(blocks).map(([name, block]) => ({
      name,
      block: toProtoBlock(block),
      nesting: block.count === 'group' ? NestedBlock_Nesting.GROUP : NestedBlock_Nesting.LIST,
      minItems: BigInt(block.count === 'one'),
      maxItems: BigInt(block.count === 'one' || block.count === 'at-most-one'),
    })),
  };
}

/** Fits JSON that another schema wrote to this one: what is missing or of another type becomes null, and the rest goes. */
export function conform({ attributes = {}, blocks = {} }: Block, json: unknown): Values {
  const given = isValues(json) ? json : {};
  const values: Values = {};
  for (const [name, { type }] of Object.entries(attributes)) {
    const value = given[name] ?? null;
    values[name] = hasType(value, type) ? value : null;
  }
  for (const [name, block] of Object.entries(blocks)) {
    const value = given[name];
    if (block.count === 'group') values[name] = conform(block, value);
    else values[name] = Array.isArray(value) ? value.map((item) => conform(block, item)) : [];
  }
  return values;
}

function hasType(value: Value | undefined, type: Type): boolean {
  if (value === null) return true;
  if (type === 'number') return isNumber(value);
  if (typeof type === 'string') return typeof value === (type === 'bool' ? 'boolean' : type);
  if (type[0] === 'object') {
    return isValues(value) && Object.entries(type[1]).every(([name, each]) => hasType(value[name], each));
  }
  const isCollection = type[0] === 'map' ? isValues(value) : Array.isArray(value);
  return isCollection && Object.values(value as Values).every((item) => hasType(item, type[1]));
}
