// The topology of a value says which of its parts can have separate owners. It follows from the schema's
// `x-kubernetes-list-type` and `x-kubernetes-map-type`: a value is either atomic, or granular with children.
import { canonicalJson, getOwn, isObject, stringifyJson } from '../../../base/json.ts';
import { ENVELOPE, getFieldSchema, resolveRef, type Schema } from '../schema/schema.ts';

export interface TypedValue {
  readonly value: unknown;
  readonly topology: Topology;
}

const RAW_EXTENSION = 'io.k8s.apimachinery.pkg.runtime.RawExtension';

const topologies = new WeakMap<Schema, Topology>();

export class Topology {
  /** The topology of a value without a schema: maps are granular and lists are atomic. */
  static readonly UNTYPED = new Topology({});
  static readonly ATOMIC = new Topology({ 'x-kubernetes-map-type': 'atomic' });

  readonly #schema: Schema;
  readonly #isGranularMap: boolean;
  /** The fields that identify a list's items. It is empty for a set, and `undefined` for an atomic list. */
  readonly #listKeys: readonly string[] | undefined;

  static of(schema: Schema): Topology {
    let topology = topologies.get(schema);
    if (!topology) topologies.set(schema, (topology = new Topology(resolveRef(schema))));
    return topology;
  }

  /** Returns the topology of a whole object, including the metadata that a CRD's schema doesn't describe. */
  static ofObject(schema: Schema): Topology {
    if (!schema.$ref && !topologies.has(schema)) {
      topologies.set(schema, new Topology({ ...schema, 'x-kubernetes-embedded-resource': true }));
    }
    return Topology.of(schema);
  }

  private constructor(schema: Schema) {
    const isResource = schema['x-kubernetes-embedded-resource'];
    this.#schema = isResource ? { ...schema, properties: { ...schema.properties, ...ENVELOPE } } : schema;
    this.#isGranularMap = schema['x-kubernetes-map-type'] !== 'atomic' && schema.$ref !== RAW_EXTENSION;
    this.#listKeys = getListKeys(schema);
  }

  /** Whether the schema says that the whole value has one owner. */
  get isAtomic(): boolean {
    return this.#schema.type === 'array' ? !this.#listKeys : !this.#isGranularMap;
  }

  /** Whether the element names a struct field, and not a map entry or a list item. */
  declares(element: string): boolean {
    return element.startsWith('f:') && getOwn(this.#schema.properties, element.slice(2)) !== undefined;
  }

  at(element: string): Topology {
    const schema = element.startsWith('f:') ? getFieldSchema(this.#schema, element.slice(2)) : this.#schema.items;
    return schema ? Topology.of(schema) : Topology.UNTYPED;
  }

  /** Returns a value's children, or `undefined` if it is atomic. List items with equal keys form one child. */
  children(value: unknown): Map<string, TypedValue> | undefined {
    const children = new Map<string, TypedValue>();
    if (isObject(value) && this.#isGranularMap) {
      for (const [key, field] of Object.entries(value)) {
        if (field !== undefined) children.set(`f:${key}`, { value: field, topology: this.at(`f:${key}`) });
      }
      return children;
    }
    if (!Array.isArray(value) || !this.#listKeys) return undefined;
    for (const item of value) {
      const element = this.elementFor(item);
      const duplicate = children.get(element);
      if (duplicate?.topology === Topology.ATOMIC) (duplicate.value as unknown[]).push(item);
      else if (duplicate) children.set(element, { value: [duplicate.value, item], topology: Topology.ATOMIC });
      else children.set(element, { value: item, topology: this.at(element) });
    }
    return children;
  }

  /** Returns the path element of a list item. An omitted key takes its default, as a port's protocol does. */
  elementFor(item: unknown): string {
    if (!this.#listKeys?.length) return `v:${canonicalJson(item)}`;
    const { properties } = this.at('k:').#schema;
    const written = isObject(item) ? item : {};
    const keys = this.#listKeys.map((key) => [key, getOwn(written, key) ?? getOwn(properties, key)?.default] as const);
    return `k:${stringifyJson(Object.fromEntries(keys))}`;
  }
}

function getListKeys(schema: Schema): string[] | undefined {
  const type = schema['x-kubernetes-list-type'];
  if (type === 'map') return schema['x-kubernetes-list-map-keys']?.toSorted();
  if (type) return type === 'set' ? [] : undefined;
  const key = schema['x-kubernetes-patch-merge-key'];
  if (!schema['x-kubernetes-patch-strategy']?.includes('merge')) return undefined;
  return key === undefined ? [] : [key];
}
