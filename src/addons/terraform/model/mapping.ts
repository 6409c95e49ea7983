// A Pod as Terraform has it: Kubernetes' schema with the exceptions applied. The schema and both conversions walk this.
import { type ShapeField, type Shape, getShape, type ShapeType } from '../../../kube/machinery/decode/shape.ts';
import type { Attribute, Block, NestedBlock, Type } from '../plugin/schema.ts';
import { type Override, OVERRIDES } from './overrides.ts';

interface MappingBase extends Override {
  readonly name: string;
  /** The field in Kubernetes. A stray has none. */
  readonly key?: string;
}

export interface AttributeMapping extends MappingBase {
  readonly children?: undefined;
  readonly type: Type;
  readonly isRequired?: boolean;
  /** A number or a name, held as text. */
  readonly isPort?: boolean;
  /** What a resource shows where it isn't set, for lack of `implied`: null if that differs from the type's zero. */
  readonly isNullable?: boolean;
}

/** An object, or a list of them. Terraform holds both as a list of blocks. */
export interface BlockMapping extends MappingBase {
  readonly children: readonly Mapping[];
  readonly isList?: boolean;
}

export type Mapping = AttributeMapping | BlockMapping;

export const POD_SCHEMA = { $ref: 'io.k8s.api.core.v1.Pod' };

const TYPES: Partial<Record<ShapeType, Type>> = { boolean: 'bool', int32: 'number', int64: 'number' };

/** `metadata` and `spec`. */
export const RESOURCE_MAPPINGS = mapPod('resource', ['metadata', 'spec']);
/** `metadata`, `spec` and `status`. */
export const DATA_SOURCE_MAPPINGS = mapPod('data', ['metadata', 'spec', 'status']);

function mapPod(usage: 'resource' | 'data', keys: readonly string[]): readonly Mapping[] {
  const mapFields = ({ name: type, fields }: Shape, { only, extras = {} }: Override): Mapping[] => {
    const members = [...fields.values()].filter(({ key }) => only?.includes(key) ?? true);
    const mappings = members.flatMap((member): Mapping[] => {
      const override = { ...OVERRIDES[member.key], ...OVERRIDES[`${type.split('.')[1]}.${member.key}`] };
      if (override.absent === 'everywhere' || (override.absent && usage === 'resource')) return [];
      const { key, shape } = member;
      const object = shape.item ?? shape;
      if (object.type !== 'struct' || override.encoding) return [mapAttribute(member, override)];
      const isList = shape.type === 'list';
      const name = snakeCase(isList ? key.replace(/s$/, '') : key);
      // Made on first use, as most starts of the provider need few of them.
      let inner: Mapping[] | undefined;
      return [
        {
          name,
          key,
          isList,
          ...override,
          get children() {
            return (inner ??= mapFields(object, override));
          },
        },
      ];
    });
    return [...mappings, ...Object.entries(extras).map(([name, kind]) => mapExtra(name, kind))];
  };
  return mapFields(getShape(POD_SCHEMA), { only: keys });
}

function mapAttribute({ key, shape, required, dropsZero }: ShapeField, override: Override): AttributeMapping {
  const scalar = (override.encoding ? undefined : TYPES[(shape.item ?? shape).type]) ?? 'string';
  const collection = shape.type === 'map' ? 'map' : override.isSet ? 'set' : 'list';
  const zeroIsUnset = override.zeroIsUnset ?? (dropsZero || scalar === 'string');
  return {
    name: snakeCase(key),
    key,
    type: shape.item ? [collection, scalar] : scalar,
    isRequired: required && override.preset === undefined,
    isPort: shape.type === 'int-or-string',
    isNullable: !shape.item && !zeroIsUnset,
    zeroIsUnset,
    ...override,
  };
}

function mapExtra(name: string, kind: readonly string[] | 'string'): Mapping {
  return kind === 'string' ? { name, type: kind } : { name, children: kind.map((each) => mapExtra(each, 'string')) };
}

function snakeCase(key: string): string {
  return key.replace(/(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])/g, '_').toLowerCase();
}

/** The parts on the way along a path of Terraform's names and indexes. */
export function mappingsAlong(path: readonly (string | number)[]): Mapping[] {
  const found: Mapping[] = [];
  for (const step of path) {
    const mapping = (found.length > 0 ? found.at(-1)?.children : RESOURCE_MAPPINGS)?.find(({ name }) => name === step);
    if (mapping) found.push(mapping);
  }
  return found;
}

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
