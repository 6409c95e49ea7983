import { isObject, getOwn } from '../json.ts';
import { resolveRef, type Schema } from '../schema/schema.ts';

export const SET_ORDER = '$setElementOrder/';
export const DELETE_FROM = '$deleteFromPrimitiveList/';

/** How a strategic merge patch treats one value, as its schema says. Without a schema, as a merge patch would. */
export class PatchMeta {
  readonly #schema: Schema;
  /** Whether a list is merged with the patch's, rather than replaced by it. */
  readonly mergesList: boolean;
  /** Whether a map, or each map in a list, holds only one of several alternatives. */
  readonly retainsKeys: boolean;
  /** The field by which the maps of a merged list are told apart. */
  readonly mergeKey: string | undefined;

  constructor(schema: Schema = {}) {
    const strategies = schema['x-kubernetes-patch-strategy']?.split(',') ?? [];
    this.mergesList = strategies.includes('merge');
    this.retainsKeys = strategies.includes('retainKeys');
    this.mergeKey = schema['x-kubernetes-patch-merge-key'];
    this.#schema = resolveRef(schema.items ?? schema);
  }

  /** The rules for a key of this map, or of the maps in this list. */
  child(key: string): PatchMeta {
    const { properties, additionalProperties: others } = this.#schema;
    return new PatchMeta(getOwn(properties, key) ?? (typeof others === 'object' ? others : undefined));
  }

  /** What tells an item of this list from the others. */
  identity(item: unknown): unknown {
    if (this.mergeKey === undefined) return item;
    return isObject(item) ? getOwn(item, this.mergeKey) : undefined;
  }
}
