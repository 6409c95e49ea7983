import { LxpodError } from '../base/errors.ts';
import { splitApiVersion } from '../kube/types/group-version.ts';
import type { Client } from './client.ts';
import { API_SERVICES, isAvailable, isRemote } from '../kube/types/apiregistration.ts';
import { DISCOVERY_MEDIA_TYPE, type GroupDiscovery, type ResourceType } from '../kube/types/meta.ts';

interface DiscoveredType extends ResourceType {
  /** Its plural, singular, kind and short names, in lower case. */
  readonly names: readonly string[];
  readonly categories: readonly string[];
  readonly verbs: readonly string[];
}

/**
 * Maps the names that users write to resource types, through the API's discovery, as client-go's RESTMapper does. The
 * groups beyond the core group are fetched only when they are needed.
 */
export class RestMapper {
  readonly #client: Client;
  readonly #cache = new Map<string, Promise<DiscoveredType[]>>();

  constructor(client: Client) {
    this.#client = client;
  }

  async all(): Promise<DiscoveredType[]> {
    return (await Promise.all([this.#fetch('/api'), this.#fetch('/apis')])).flat();
  }

  /** The type that a word such as `po` or `deployments.v1.apps` names, or all types in a category such as `all`. */
  async resolve(word: string): Promise<DiscoveredType[]> {
    const [name = '', ...rest] = word.toLowerCase().split('.');
    const matches = ({ names, apiVersion }: DiscoveredType): boolean => {
      const { group, version } = splitApiVersion(apiVersion);
      return names.includes(name) && (rest.length === 0 || [group, `${version}.${group}`].includes(rest.join('.')));
    };
    const type = (await this.#fetch('/api')).find(matches) ?? (await this.#fetch('/apis')).find(matches);
    if (type) return [type];
    const members = (await this.all()).filter(({ categories }) => categories.includes(word));
    if (members.length === 0) throw new LxpodError('not-found', `the server doesn't have a resource type "${word}"`);
    // Keeps one version of each kind. Discovery lists the preferred one first.
    return members.filter((member) => members.find(({ kind }) => kind === member.kind) === member);
  }

  async forKind(apiVersion: string, kind: string): Promise<DiscoveredType | undefined> {
    const types = await this.#fetch(apiVersion.includes('/') ? '/apis' : '/api');
    return types.find((known) => known.apiVersion === apiVersion && known.kind === kind);
  }

  /** The preferred version of a kind in the group of `apiVersion`, whichever version that names. */
  async forGroupKind(apiVersion: string, kind: string): Promise<DiscoveredType> {
    const group = apiVersion.slice(0, apiVersion.indexOf('/') + 1);
    const types = await this.#fetch(group ? '/apis' : '/api');
    const type = types.find((known) => known.apiVersion.startsWith(group) && known.kind === kind);
    if (!type) throw new LxpodError('not-found', `no matches for kind "${kind}" in group "${group.slice(0, -1)}"`);
    return type;
  }

  #fetch(path: string): Promise<DiscoveredType[]> {
    const request = (): Promise<{ items: GroupDiscovery[] }> =>
      this.#client.json({ path, accept: DISCOVERY_MEDIA_TYPE });
    const types = this.#cache.get(path) ?? request().then(({ items }) => items.flatMap(typesOf));
    this.#cache.set(path, types);
    return types;
  }
}

/** The API versions, such as `custom.metrics.k8s.io/v1beta2`, whose kinds an extension server offers at this moment. */
export async function listAggregatedVersions(client: Client): Promise<Set<string>> {
  const { items } = await client.resource(API_SERVICES).list();
  return new Set(
    items
      .filter(isRemote)
      .filter(isAvailable)
      .map(({ spec }) => `${spec.group}/${spec.version}`),
  );
}

function typesOf({ metadata, versions }: GroupDiscovery): DiscoveredType[] {
  return versions.flatMap(({ version, resources = [] }) =>
    resources
      .filter(({ responseKind }) => responseKind?.kind)
      .map(({ resource, responseKind: { kind }, scope, singularResource, shortNames, categories, verbs }) => ({
        apiVersion: metadata.name ? `${metadata.name}/${version}` : version,
        kind,
        plural: resource,
        namespaced: scope === 'Namespaced',
        names: [resource, singularResource, kind.toLowerCase(), ...(shortNames ?? [])],
        categories: categories ?? [],
        verbs,
      })),
  );
}
