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
 * Converts stored objects to the kind's version in one review, if its CRD has a webhook. Call it before `toVersion` or a
 * View, which then leave the result as it is.
 */
export async function convertByWebhook(kind: Kind, objects: readonly KubeObject[]): Promise<readonly KubeObject[]> {
  const { converter } = kind.strategy;
  if (!converter) return objects;
  return converter.convert(
    objects.map((object) => converter.read(object)),
    kind.apiVersion,
  );
}

export async function convertOne(kind: Kind, object: KubeObject): Promise<KubeObject> {
  const [converted = object] = await convertByWebhook(kind, [object]);
  return converted;
}

/** Converts an object to its storage version, if the kind has a conversion webhook. */
export async function convertForStorage({ strategy: { converter } }: Kind, object: KubeObject): Promise<KubeObject> {
  const [converted = object] = (await converter?.convert([object], converter.storageVersion)) ?? [];
  return converted;
}

/**
 * As in kube-apiserver, an object gets the defaults of the version that it is stored in, and after the webhook it is
 * only pruned. Results aren't cached, because a webhook can change without its CRD.
 */
export class WebhookConverter implements Converter {
  readonly versions: ReadonlyMap<string, Kind>;
  readonly storageVersion: string;
  readonly #client: WebhookClient;
  readonly #crd: CustomResourceDefinition;
  readonly #storage: Kind;
  /** What the webhook has returned, which must not get defaults if it is read again. */
  readonly #results = new WeakSet<KubeObject>();
  readonly #pruners = new Map<string, Pick<Resource, 'schema'>>();

  constructor(client: WebhookClient, crd: CustomResourceDefinition, storage: Kind, versions: readonly Kind[]) {
    this.versions = new Map(versions.map((kind) => [kind.apiVersion, kind]));
    this.storageVersion = storage.apiVersion;
    this.#client = client;
    this.#crd = crd;
    this.#storage = storage;
  }

  /** An object in a version that the CRD has lost counts as being in the storage version, so it can still be read. */
  read(stored: KubeObject): KubeObject {
    if (this.#results.has(stored)) return stored;
    return toVersion(this.versions.get(stored.apiVersion ?? '') ?? this.#storage, stored);
  }

  async convert(objects: readonly KubeObject[], desiredAPIVersion: string): Promise<readonly KubeObject[]> {
    const pending = [...new Set(objects.filter(({ apiVersion }) => apiVersion !== desiredAPIVersion))];
    if (pending.length === 0) return objects;
    const { reviewConversion } = await import('../remote/conversion-review.ts');
    const request = { objects: pending, desiredAPIVersion };
    const converted = await reviewConversion(this.#client, this.#crd.spec.conversion?.webhook, request);
    const results = new Map(converted.map((object, index) => [pending[index], this.#prune(object, desiredAPIVersion)]));
    return objects.map((object) => results.get(object) ?? object);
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

function withoutDefaults({ default: _default, ...schema }: Schema): Schema {
  return mapSubschemas(schema, withoutDefaults);
}
