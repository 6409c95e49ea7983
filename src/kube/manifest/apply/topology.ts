// Which parts of a value can have owners of their own, as its schema's `x-kubernetes-` markers say.
import { stringifyJson } from '../json-text.ts';
import { isObject, own } from '../json.ts';
import { OBJECT_META, resolve, type Schema } from '../schema/schema.ts';
import { sortKeys } from '../sort-keys.ts';

/** A value, and how it divides. */
export interface Piece {
  readonly value: unknown;
  readonly topology: Topology;
}

const RAW_EXTENSION = 'io.k8s.apimachinery.pkg.runtime.RawExtension';

const known = new WeakMap<Schema, Topology>();

export class Topology {
  /** Without a schema, maps divide and lists don't. */
  static readonly UNTYPED = new Topology({});
  static readonly ATOMIC = new Topology({ 'x-kubernetes-map-type': 'atomic' });

  readonly #schema: Schema;
  readonly #dividesMaps: boolean;
  /** What tells a list's items apart: these fields, or if there are none, their whole values. */
  readonly #listKeys: readonly string[] | undefined;

  static of(schema: Schema): Topology {
    let topology = known.get(schema);
    if (!topology) known.set(schema, (topology = new Topology(resolve(schema))));
    return topology;
  }

  /** For a whole object, whose metadata a CRD's schema doesn't describe. */
  static ofObject(schema: Schema): Topology {
    if (!schema.$ref && !known.has(schema)) {
      known.set(schema, new Topology({ ...schema, 'x-kubernetes-embedded-resource': true }));
    }
    return Topology.of(schema);
  }

  private constructor(schema: Schema) {
    const envelope = { apiVersion: {}, kind: {}, metadata: { $ref: OBJECT_META } };
    const isResource = schema['x-kubernetes-embedded-resource'];
    this.#schema = isResource ? { ...schema, properties: { ...schema.properties, ...envelope } } : schema;
    this.#dividesMaps = schema['x-kubernetes-map-type'] !== 'atomic' && schema.$ref !== RAW_EXTENSION;
    this.#listKeys = listKeysOf(schema);
  }

  /** Whether the schema says that a value here has one owner, whatever is in it. */
  get isAtomic(): boolean {
    return this.#schema.type === 'array' ? !this.#listKeys : !this.#dividesMaps;
  }

  /** Whether the step leads to a field that the schema names, rather than to an entry of a map or an item of a list. */
  declares(step: string): boolean {
    return step.startsWith('f:') && own(this.#schema.properties, step.slice(2)) !== undefined;
  }

  at(step: string): Topology {
    const { properties, additionalProperties: others, items } = this.#schema;
    const schema = step.startsWith('f:') ? (own(properties, step.slice(2)) ?? others) : items;
    return typeof schema === 'object' ? Topology.of(schema) : Topology.UNTYPED;
  }

  /** A value's parts by their steps, or nothing if it doesn't divide. Items that share a key count as one part. */
  divide(value: unknown): Map<string, Piece> | undefined {
    const pieces = new Map<string, Piece>();
    if (isObject(value) && this.#dividesMaps) {
      for (const [key, field] of Object.entries(value)) {
        if (field !== undefined) pieces.set(`f:${key}`, { value: field, topology: this.at(`f:${key}`) });
      }
      return pieces;
    }
    if (!Array.isArray(value) || !this.#listKeys) return undefined;
    for (const item of value) {
      const step = this.stepOf(item);
      const twin = pieces.get(step);
      if (twin?.topology === Topology.ATOMIC) (twin.value as unknown[]).push(item);
      else if (twin) pieces.set(step, { value: [twin.value, item], topology: Topology.ATOMIC });
      else pieces.set(step, { value: item, topology: this.at(step) });
    }
    return pieces;
  }

  /** The step to an item of this list. A key that the item leaves out has its default, as a port's protocol does. */
  stepOf(item: unknown): string {
    if (!this.#listKeys?.length) return `v:${stringifyJson(sortKeys(item))}`;
    const { properties } = this.at('k:').#schema;
    const written = isObject(item) ? item : {};
    const keys = this.#listKeys.map((key) => [key, own(written, key) ?? own(properties, key)?.default] as const);
    return `k:${stringifyJson(Object.fromEntries(keys))}`;
  }
}

function listKeysOf(schema: Schema): string[] | undefined {
  const type = schema['x-kubernetes-list-type'];
  if (type === 'map') return schema['x-kubernetes-list-map-keys']?.toSorted();
  if (type) return type === 'set' ? [] : undefined;
  const key = schema['x-kubernetes-patch-merge-key'];
  if (!schema['x-kubernetes-patch-strategy']?.includes('merge')) return undefined;
  return key === undefined ? [] : [key];
}
