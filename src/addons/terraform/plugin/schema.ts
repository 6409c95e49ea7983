// Schemas of a provider's settings, resources and data sources.
import type { MessageInitShape } from '@bufbuild/protobuf';
import { isNumber } from '../../../base/json.ts';
import { type BlockSchema, NestedBlock_Nesting } from './tfplugin.gen.ts';
import { isValues, type Value, type Values } from './values.ts';

/** A Terraform type, in the JSON notation that the protocol uses. */
export type Type =
  'string' | 'number' | 'bool' | readonly ['list' | 'set' | 'map', Type] | readonly ['object', Record<string, Type>];

export interface Attribute {
  readonly type: Type;
  /** With `optional-computed`, the provider supplies the value if the configuration doesn't. */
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
  /** Blocks are held as lists, except that a `group` is one object, which exists even if the configuration omits it. */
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

/** Fits JSON from another schema to this one. Missing or mistyped attributes become null; unknown ones are dropped. */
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
