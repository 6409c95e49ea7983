// A Pod as Terraform has it: Kubernetes' schema with the exceptions applied. The schema and both conversions walk this.
import { type Member, type Shape, shapeOf, type ShapeType } from '../../../kube/manifest/schema/shape.ts';
import type { Type } from '../plugin/schema.ts';
import { type Exception, EXCEPTIONS } from './exceptions.ts';

interface Named extends Exception {
  readonly name: string;
  /** The field in Kubernetes. A stray has none. */
  readonly key?: string;
}

export interface Leaf extends Named {
  readonly parts?: undefined;
  readonly type: Type;
  readonly isRequired?: boolean;
  /** A number or a name, held as text. */
  readonly isPort?: boolean;
  /** What a resource shows where it isn't set, for lack of `implied`: null if that differs from the type's zero. */
  readonly isNullable?: boolean;
}

/** An object, or a list of them. Terraform holds both as a list of blocks. */
export interface Branch extends Named {
  readonly parts: readonly Part[];
  readonly isList?: boolean;
}

export type Part = Leaf | Branch;

export const POD_SCHEMA = { $ref: 'io.k8s.api.core.v1.Pod' };

const TYPES: Partial<Record<ShapeType, Type>> = { boolean: 'bool', int32: 'number', int64: 'number' };

/** `metadata` and `spec`. */
export const RESOURCE_PARTS = podParts('resource', ['metadata', 'spec']);
/** `metadata`, `spec` and `status`. */
export const DATA_PARTS = podParts('data', ['metadata', 'spec', 'status']);

function podParts(user: 'resource' | 'data', keys: readonly string[]): readonly Part[] {
  const partsOf = ({ name: type, fields }: Shape, { only, strays = {} }: Exception): Part[] => {
    const members = [...fields.values()].filter(({ key }) => only?.includes(key) ?? true);
    const parts = members.flatMap((member): Part[] => {
      const exception = { ...EXCEPTIONS[member.key], ...EXCEPTIONS[`${type.split('.')[1]}.${member.key}`] };
      if (exception.absent === 'everywhere' || (exception.absent && user === 'resource')) return [];
      const { key, shape } = member;
      const object = shape.item ?? shape;
      if (object.type !== 'struct' || exception.spelling) return [leafOf(member, exception)];
      const isList = shape.type === 'list';
      const name = snakeCase(isList ? key.replace(/s$/, '') : key);
      // Made on first use, as most starts of the provider need few of them.
      let inner: Part[] | undefined;
      return [
        {
          name,
          key,
          isList,
          ...exception,
          get parts() {
            return (inner ??= partsOf(object, exception));
          },
        },
      ];
    });
    return [...parts, ...Object.entries(strays).map(([name, kind]) => strayOf(name, kind))];
  };
  return partsOf(shapeOf(POD_SCHEMA), { only: keys });
}

function leafOf({ key, shape, required, dropsZero }: Member, exception: Exception): Leaf {
  const scalar = (exception.spelling ? undefined : TYPES[(shape.item ?? shape).type]) ?? 'string';
  const collection = shape.type === 'map' ? 'map' : exception.isSet ? 'set' : 'list';
  const zeroIsUnset = exception.zeroIsUnset ?? (dropsZero || scalar === 'string');
  return {
    name: snakeCase(key),
    key,
    type: shape.item ? [collection, scalar] : scalar,
    isRequired: required && exception.preset === undefined,
    isPort: shape.type === 'int-or-string',
    isNullable: !shape.item && !zeroIsUnset,
    zeroIsUnset,
    ...exception,
  };
}

function strayOf(name: string, kind: readonly string[] | 'string'): Part {
  return kind === 'string' ? { name, type: kind } : { name, parts: kind.map((each) => strayOf(each, 'string')) };
}

function snakeCase(key: string): string {
  return key.replace(/(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])/g, '_').toLowerCase();
}

/** The parts on the way along a path of Terraform's names and indexes. */
export function partsAlong(path: readonly (string | number)[]): Part[] {
  const found: Part[] = [];
  for (const step of path) {
    const part = (found.length > 0 ? found.at(-1)?.parts : RESOURCE_PARTS)?.find(({ name }) => name === step);
    if (part) found.push(part);
  }
  return found;
}
