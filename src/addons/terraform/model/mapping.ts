// Maps each Pod field to a Terraform attribute or block. The mappings are derived from Kubernetes' OpenAPI schema and
// overrides.ts. The provider's schema, `expandPod` and `flatten` all walk this tree.
import { getShape, type Shape, type ShapeField, type ShapeType } from '../../../kube/machinery/decode/shape.ts';
import type { Attribute, Block, NestedBlock, Type } from '../plugin/schema.ts';
import { type Override, OVERRIDES } from './overrides.ts';

interface MappingBase extends Override {
  readonly name: string;
  /** The Kubernetes field name. Unset for the attributes in `Override.extras`. */
  readonly key?: string;
}

export interface AttributeMapping extends MappingBase {
  readonly children?: undefined;
  readonly type: Type;
  readonly isRequired?: boolean;
  /** Whether the field is an IntOrString, which Terraform holds as a string. */
  readonly isPort?: boolean;
  /** Whether an unset field differs from its zero value. A resource then shows null, unless `implied` is set. */
  readonly isNullable?: boolean;
}

/** An object or a list of objects. Terraform holds both as a list of blocks. */
export interface BlockMapping extends MappingBase {
  readonly children: readonly Mapping[];
  readonly isList?: boolean;
}

export type Mapping = AttributeMapping | BlockMapping;

export const POD_SCHEMA = { $ref: 'io.k8s.api.core.v1.Pod' };

const TYPES: Partial<Record<ShapeType, Type>> = { boolean: 'bool', int32: 'number', int64: 'number' };

export const RESOURCE_MAPPINGS = mapPod('resource', ['metadata', 'spec']);
export const DATA_SOURCE_MAPPINGS = mapPod('data', ['metadata', 'spec', 'status']);

function mapPod(usage: 'resource' | 'data', keys: readonly string[]): readonly Mapping[] {
  const mapFields = ({ name: type, fields }: Shape, { only, extras = {} }: Override): Mapping[] => {
    const members = [...fields.values()].filter(({ key }) => only?.includes(key) ?? true);
    const mappings = members.flatMap((member): Mapping | [] => {
      const override = { ...OVERRIDES[member.key], ...OVERRIDES[`${type.split('.')[1]}.${member.key}`] };
      if (override.absent === 'everywhere' || (override.absent && usage === 'resource')) return [];
      const { key, shape } = member;
      const object = shape.item ?? shape;
      if (object.type !== 'struct' || override.encoding) return mapAttribute(member, override);
      const isList = shape.type === 'list';
      const name = snakeCase(isList ? key.replace(/s$/, '') : key);
      // Computed on first use, because most starts of the provider need few of the nested blocks.
      let children: Mapping[] | undefined;
      return {
        name,
        key,
        isList,
        ...override,
        get children() {
          return (children ??= mapFields(object, override));
        },
      };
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

/** Returns the mapping for each name in an attribute path. */
export function mappingsAlong(path: readonly (string | number)[]): Mapping[] {
  const found: Mapping[] = [];
  for (const step of path) {
    const mapping = (found.length > 0 ? found.at(-1)?.children : RESOURCE_MAPPINGS)?.find(({ name }) => name === step);
    if (mapping) found.push(mapping);
  }
  return found;
}

/** The schema of configurable blocks. Optional attributes are also computed, so the provider can plan defaults. */
export function blockSchema(mappings: readonly Mapping[], { areRequired = false } = {}): Block {
  const attributes: Record<string, Attribute> = {};
  const blocks: Record<string, NestedBlock> = {};
  const single = areRequired ? 'one' : 'at-most-one';
  for (const mapping of mappings) {
    const { name, children } = mapping;
    if (children) blocks[name] = { ...blockSchema(children), count: mapping.isList ? 'any' : single };
    else attributes[name] = { type: mapping.type, mode: attributeMode(mapping) };
  }
  return { attributes, blocks };
}

function attributeMode({ isComputed, isRequired }: AttributeMapping): Attribute['mode'] {
  return isComputed ? 'computed' : isRequired ? 'required' : 'optional-computed';
}

/** The type of a mapping when it is a computed attribute of a data source. */
export function computedType(mapping: Mapping): Type {
  if (!mapping.children) return mapping.type;
  return ['list', ['object', Object.fromEntries(mapping.children.map((each) => [each.name, computedType(each)]))]];
}
