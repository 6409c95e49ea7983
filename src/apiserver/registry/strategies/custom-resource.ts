// What a CRD's version says about its objects, beyond their schema.
import { getOwn, isNumber, isObject, type JsonNumber } from '../../../base/json.ts';
import { ageOf } from '../../../client/age.ts';
import { evaluate, parsePath, textOf } from '../../../client/jsonpath.ts';
import { decode, type Decoded } from '../../../kube/machinery/decode/decode.ts';
import { Field } from '../../../kube/machinery/field.ts';
import type { Resource } from '../../../kube/machinery/schema/schema.ts';
import type { CustomResourceDefinition } from '../../../kube/types/apiextensions.ts';
import type { KubeObject, Part } from '../../../kube/types/meta.ts';
import { AGE, type Column, NAME, type Strategy } from './strategy.ts';

export type CrdVersion = Part<CustomResourceDefinition['spec'], 'versions'>;
type ScalePaths = NonNullable<NonNullable<CrdVersion['subresources']>['scale']>;

const MAX_REPLICAS = 2 ** 31 - 1;

export function customResourceStrategy(resource: Resource, version: CrdVersion): Strategy {
  const { additionalPrinterColumns, selectableFields = [], subresources, deprecated, deprecationWarning } = version;
  const fields = selectableFields.map(({ jsonPath }) => {
    const read = jsonPathReader(jsonPath);
    return [jsonPath.slice(1), (object: KubeObject) => textOf(read(object) ?? '')] as const;
  });
  return {
    columns: [NAME, ...(additionalPrinterColumns?.map(toColumn) ?? [AGE])],
    selectableFields: Object.fromEntries(fields),
    fromStorage: converterTo(resource),
    warnings: () => (deprecated ? [deprecationWarning ?? `${resource.apiVersion} ${resource.kind} is deprecated`] : []),
    ...(subresources?.scale && scaleStrategy(subresources.scale)),
  };
}

/** An object may have been stored through another version, or before its schema changed. */
function converterTo(resource: Resource): (stored: KubeObject) => KubeObject {
  const converted = new WeakMap<KubeObject, KubeObject>();
  return (stored) => {
    const object = converted.get(stored) ?? {
      ...decodeObject(stored, resource).object,
      apiVersion: resource.apiVersion,
    };
    converted.set(stored, object);
    return object;
  };
}

function jsonPathReader(path: string): (object: KubeObject) => unknown {
  const expression = parsePath(path);
  return (object) => {
    try {
      return evaluate(expression, object)[0];
    } catch {
      // One object with a list that is too short must not spoil the table for the rest.
      return undefined;
    }
  };
}

function toColumn({ jsonPath, ...column }: Part<CrdVersion, 'additionalPrinterColumns'>): Column<KubeObject> {
  const read = jsonPathReader(jsonPath);
  const cell = (value: unknown): string | JsonNumber | boolean | null => {
    if (value == null) return null;
    if (column.type === 'string') return textOf(value);
    if (column.type === 'date') return typeof value === 'string' ? ageOf(value) : null;
    if (column.type === 'boolean') return typeof value === 'boolean' ? value : null;
    if (!isNumber(value)) return null;
    if (column.type !== 'integer') return Number(value);
    return typeof value === 'bigint' ? value : Math.trunc(value);
  };
  return { ...column, type: column.type as Column<KubeObject>['type'], cell: (object) => cell(read(object)) };
}

function scaleStrategy({ specReplicasPath, statusReplicasPath, labelSelectorPath = '' }: ScalePaths): Strategy {
  const count = (object: KubeObject, path: string): number => Number(fieldAt(new Field(object), path).value ?? 0);
  const resize = (object: KubeObject, replicas: number): KubeObject =>
    withValue(object, specReplicasPath.split('.').slice(1), replicas) as KubeObject;
  return {
    subresources: { scale: (stored, sent) => resize(stored, count(sent, specReplicasPath)) },
    scaling: {
      withReplicas: resize,
      getScale(object) {
        const { value } = fieldAt(new Field(object), labelSelectorPath);
        const selector = typeof value === 'string' ? value : undefined;
        return {
          specReplicas: count(object, specReplicasPath),
          statusReplicas: count(object, statusReplicasPath),
          selector,
        };
      },
    },
    validate(object) {
      const root = new Field(object);
      for (const path of [specReplicasPath, statusReplicasPath]) {
        const field = fieldAt(root, path);
        const value = field.value ?? 0;
        const isCount = typeof value === 'number' && Number.isInteger(value) && value >= 0 && value <= MAX_REPLICAS;
        if (!isCount) field.invalid('should be a non-negative integer');
      }
      return root.errors;
    },
  };
}

function fieldAt(root: Field, path: string): Field {
  const keys = path.split('.').slice(1);
  return keys.reduce(
    (parent, key) => new Field(isObject(parent.value) ? getOwn(parent.value, key) : undefined, parent, key),
    root,
  );
}

function withValue(parent: unknown, [key, ...rest]: string[], value: unknown): unknown {
  if (key === undefined) return value;
  const object = isObject(parent) ? parent : {};
  return { ...object, [key]: withValue(getOwn(object, key), rest, value) };
}

/** `decode`, but `managedFields` passes as it is: it may be larger and deeper than its object, and has its own check. */
export function decodeObject(body: KubeObject, resource: Pick<Resource, 'schema'>): Decoded {
  const managedFields = body.metadata?.managedFields;
  if (!Array.isArray(managedFields)) return decode(body, resource);
  const { object, errors: faults } = decode(
    { ...body, metadata: { ...body.metadata, managedFields: undefined } },
    resource,
  );
  return { object: { ...object, metadata: { ...object.metadata, managedFields } }, errors: faults };
}
