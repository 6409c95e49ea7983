// Builds the strategy of a custom resource from one version of its CRD.
import { getOwn, isNumber, isObject, type JsonNumber } from '../../../base/json.ts';
import { ageOf } from '../../../client/age.ts';
import { evaluate, parsePath, textOf } from '../../../client/jsonpath.ts';
import { decode, type Decoded } from '../../../kube/machinery/decode/decode.ts';
import { Field } from '../../../kube/machinery/field.ts';
import type { Resource } from '../../../kube/machinery/schema/schema.ts';
import type { CustomResourceDefinition } from '../../../kube/types/apiextensions.ts';
import { type KubeObject, type Part, withMetadata } from '../../../kube/types/meta.ts';
import { AGE, type Column, NAME } from '../../printers/columns.ts';
import type { Strategy } from './strategy.ts';

export type CrdVersion = Part<CustomResourceDefinition['spec'], 'versions'>;
type ScalePaths = NonNullable<NonNullable<CrdVersion['subresources']>['scale']>;

const MAX_REPLICAS = 2 ** 31 - 1;

export function customResourceStrategy(resource: Resource, version: CrdVersion): Strategy {
  const { additionalPrinterColumns, selectableFields = [], subresources, deprecated, deprecationWarning } = version;
  const fromStorage = converterTo(resource);
  const fields = selectableFields.map(({ jsonPath }) => {
    const read = jsonPathReader(jsonPath);
    return [jsonPath.slice(1), (object: KubeObject) => textOf(read(fromStorage(object)) ?? '')] as const;
  });
  return {
    columns: [NAME, ...(additionalPrinterColumns?.map(toColumn) ?? [AGE])],
    selectableFields: Object.fromEntries(fields),
    fromStorage,
    warnings: () => (deprecated ? [deprecationWarning ?? `${resource.apiVersion} ${resource.kind} is deprecated`] : []),
    ...(subresources?.scale && scaleStrategy(subresources.scale)),
  };
}

/** Prunes and defaults on every read, as an object may have been stored through another version or an older schema. */
function converterTo(resource: Resource): (stored: KubeObject) => KubeObject {
  const { apiVersion } = resource;
  const converted = new WeakMap<KubeObject, KubeObject>();
  return (stored) => {
    const object = converted.get(stored) ?? { ...decodeObject(stored, resource).object, apiVersion };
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
      // An index that is out of range in one object must not fail the whole table.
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
  return {
    scaling: {
      withReplicas: (object, replicas) => withValue(object, pathKeys(specReplicasPath), replicas) as KubeObject,
      getScale(object) {
        const { value } = fieldAt(new Field(object), labelSelectorPath);
        const [specReplicas, statusReplicas] = [count(object, specReplicasPath), count(object, statusReplicasPath)];
        return { specReplicas, statusReplicas, selector: typeof value === 'string' ? value : undefined };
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

function pathKeys(path: string): string[] {
  return path.split('.').slice(1);
}

function fieldAt(root: Field, path: string): Field {
  return pathKeys(path).reduce(
    (parent, key) => new Field(isObject(parent.value) ? getOwn(parent.value, key) : undefined, parent, key),
    root,
  );
}

function withValue(parent: unknown, [key, ...rest]: string[], value: unknown): unknown {
  if (key === undefined) return value;
  const object = isObject(parent) ? parent : {};
  return { ...object, [key]: withValue(getOwn(object, key), rest, value) };
}

/**
 * Like `decode`, but skips `managedFields`, which may be larger and deeper than its object and is validated separately.
 */
export function decodeObject(body: KubeObject, resource: Pick<Resource, 'schema'>): Decoded {
  const managedFields = body.metadata?.managedFields;
  if (!Array.isArray(managedFields)) return decode(body, resource);
  const { object, errors } = decode(withMetadata(body, { managedFields: undefined }), resource);
  return { object: withMetadata(object, { managedFields }), errors };
}
