// Converts custom resources through their CRD's webhook. Every other conversion needs no call, and is in `toVersion`.
import { formatFieldErrors } from '../../kube/machinery/field.ts';
import { mapSubschemas, type Resource, type Schema } from '../../kube/machinery/schema/schema.ts';
import type { CustomResourceDefinition } from '../../kube/types/apiextensions.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import { internalError } from '../errors.ts';
import type { WebhookClient } from '../remote/webhook-client.ts';
import type { Kind } from './kinds.ts';
import { toVersion } from './operation.ts';
import { decodeObject } from './strategies/custom-resource.ts';
import type { Converter } from './strategies/strategy.ts';

/**
 * Converts objects to the kind's version in one review, if its CRD has a webhook. Call it before `toVersion` or a View,
 * which then leave the result as it is.
 */
export async function convertByWebhook(kind: Kind, objects: readonly KubeObject[]): Promise<readonly KubeObject[]> {
  return kind.strategy.converter?.convert(objects, kind.apiVersion) ?? objects;
}

/** Converts one object to this version of its kind, or to another of its versions, by webhook if there is one. */
export async function convertOne(kind: Kind, object: KubeObject, apiVersion = kind.apiVersion): Promise<KubeObject> {
  const [converted = object] = (await kind.strategy.converter?.convert([object], apiVersion)) ?? [];
  return converted;
}

/** Converts an object to its storage version, if the kind has a conversion webhook. */
export function convertForStorage(kind: Kind, object: KubeObject): Promise<KubeObject> {
  return convertOne(kind, object, kind.strategy.converter?.storageVersion);
}

/**
 * As in kube-apiserver, an object gets the defaults of the version that it is in, and after the webhook it is only
 * pruned. Results aren't cached, because a webhook can change without its CRD.
 */
export class WebhookConverter implements Converter {
  readonly versions: ReadonlyMap<string, Kind>;
  readonly storageVersion: string;
  readonly #client: WebhookClient;
  readonly #crd: CustomResourceDefinition;
  readonly #storage: Kind;
  readonly #results = new WeakSet<KubeObject>();
  readonly #pruners = new Map<string, Pick<Resource, 'schema'>>();

  constructor(client: WebhookClient, crd: CustomResourceDefinition, storage: Kind, versions: readonly Kind[]) {
    this.versions = new Map(versions.map((kind) => [kind.apiVersion, kind]));
    this.storageVersion = storage.apiVersion;
    this.#client = client;
    this.#crd = crd;
    this.#storage = storage;
  }

  async convert(objects: readonly KubeObject[], desiredAPIVersion: string): Promise<KubeObject[]> {
    const isDone = (object: KubeObject): boolean => object.apiVersion === desiredAPIVersion;
    const all = objects.map((object) => (isDone(object) && this.#results.has(object) ? object : this.#read(object)));
    const pending = [...new Set(all.filter((object) => !isDone(object)))];
    if (pending.length === 0) return all;
    const { reviewConversion } = await import('../remote/conversion-review.ts');
    const request = { objects: pending, desiredAPIVersion };
    const converted = await reviewConversion(this.#client, this.#crd.spec.conversion?.webhook, request);
    const results = new Map(converted.map((object, index) => [pending[index], this.#prune(object, desiredAPIVersion)]));
    return all.map((object) => results.get(object) ?? object);
  }

  /** An object in a version that the CRD has lost counts as being in the storage version, so it can still be read. */
  #read(object: KubeObject): KubeObject {
    return toVersion(this.versions.get(object.apiVersion ?? '') ?? this.#storage, object);
  }

  #prune(converted: KubeObject, apiVersion: string): KubeObject {
    const { schema } = this.versions.get(apiVersion) ?? this.#storage;
    const pruner = this.#pruners.get(apiVersion) ?? { schema: withoutDefaults(schema) };
    this.#pruners.set(apiVersion, pruner);
    const { object, errors } = decodeObject(converted, pruner);
    const malformed = formatFieldErrors(errors.filter(({ type }) => type !== 'Unknown'));
    if (malformed) throw internalError(`conversion webhook for ${apiVersion} returned invalid object: ${malformed}`);
    this.#results.add(object);
    return object;
  }
}

function withoutDefaults({ default: _, ...schema }: Schema): Schema {
  return mapSubschemas(schema, withoutDefaults);
}
