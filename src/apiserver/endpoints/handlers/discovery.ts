// Serves the version, the health checks, and API discovery in both its legacy and its aggregated form.
import { KUBERNETES_VERSION, toGoArch } from '../../../base/version.ts';
import type { Resource } from '../../../kube/machinery/schema/schema.ts';
import type { ApiResourceList, ApiServiceSpec } from '../../../kube/types/apiregistration.ts';
import { apiVersionOf } from '../../../kube/types/group-version.ts';
import { DISCOVERY_MEDIA_TYPE, omitEmpty } from '../../../kube/types/meta.ts';
import type { Aggregator } from '../../aggregator/aggregator.ts';
import { localSpec } from '../../aggregator/priorities.ts';
import { pathNotFound } from '../../errors.ts';
import type { Kinds } from '../../registry/kinds.ts';
import { type HandlerOptions, rawReply, type Reply } from '../request/context.ts';
import { METRICS_RESOURCES } from './resource-metrics.ts';
import { REVIEW_RESOURCES } from './reviews.ts';
import { servedSubresources } from './routes.ts';

const SERVER_VERSION = {
  major: '1',
  minor: '34',
  gitVersion: KUBERNETES_VERSION,
  gitCommit: '',
  gitTreeState: '',
  buildDate: '',
  goVersion: '',
  compiler: '',
  platform: `linux/${toGoArch(process.arch)}`,
};

export const HEALTHY = rawReply('text/plain', 'ok');

/** Serves the paths that need no credential, and returns `undefined` for any other. */
export function servePublicPath(path: string): Reply | undefined {
  if (path === '/version') return { body: SERVER_VERSION };
  return ['/healthz', '/livez', '/readyz'].includes(path) ? HEALTHY : undefined;
}

/** The priorities are those of its APIService. */
interface GroupVersion extends ApiServiceSpec {
  /** Undefined while its extension server is unavailable. */
  readonly resources: readonly ApiResource[] | undefined;
}

type ApiResource = ApiResourceList['resources'][number];

export function serveDiscovery(path: string, accept: string, { registry, aggregator }: HandlerOptions): Reply {
  const [, root, first, second] = path.split('/');
  if (root !== 'api' && root !== 'apis') throw pathNotFound();
  const served = groupVersions(registry.kinds, aggregator).filter(({ group }) => !group === (root === 'api'));

  if (first === undefined) {
    const groups = sortGroups(served);
    if (accept.includes('as=APIGroupDiscoveryList') && accept.split(/[;,]/).includes('v=v2')) {
      const head = { kind: 'APIGroupDiscoveryList', apiVersion: 'apidiscovery.k8s.io/v2', metadata: {} };
      return { contentType: DISCOVERY_MEDIA_TYPE, body: { ...head, items: groups.map(toAggregatedGroup) } };
    }
    if (root === 'api') return { body: { kind: 'APIVersions', versions: ['v1'], serverAddressByClientCIDRs: [] } };
    return { body: { kind: 'APIGroupList', apiVersion: 'v1', groups: groups.map(describeGroup) } };
  }
  const isGroup = root === 'apis' && second === undefined;
  const groupVersion = root === 'api' ? first : `${first}/${second}`;
  const members = served.filter((each) => (isGroup ? each.group === first : apiVersionOf(each) === groupVersion));
  if (!members[0]) throw pathNotFound();
  if (isGroup)
    return { body: { kind: 'APIGroup', apiVersion: 'v1', ...describeGroup(members.sort(byVersionPriority)) } };
  return { body: { kind: 'APIResourceList', apiVersion: 'v1', groupVersion, resources: members[0].resources } };
}

/** The specs of the APIServices for the group versions that the daemon serves itself. */
export function localApiServices(kinds: Kinds): ApiServiceSpec[] {
  return localGroupVersions(kinds).map(({ group = '', version = '' }) => localSpec(group, version));
}

function localGroupVersions(kinds: Kinds): GroupVersion[] {
  const all = [
    ...kinds.all().map((kind) => ({ ...kind, subresources: servedSubresources(kind) })),
    ...REVIEW_RESOURCES,
    ...METRICS_RESOURCES,
  ];
  const byApiVersion = new Map<string, ApiServiceSpec & { resources: ApiResource[] }>();
  for (const resource of all) {
    const { apiVersion, group, version } = resource;
    if (!byApiVersion.has(apiVersion)) byApiVersion.set(apiVersion, { ...localSpec(group, version), resources: [] });
    byApiVersion.get(apiVersion)?.resources.push(...describeResource(resource));
  }
  return [...byApiVersion.values()];
}

/** An extension server's group version takes the place of a local one. */
function groupVersions(kinds: Kinds, aggregator: Aggregator): GroupVersion[] {
  const local = localGroupVersions(kinds).map((each) => ({
    ...each,
    ...aggregator.get(each.group ?? '', each.version ?? '')?.spec,
  }));
  const remote = aggregator.list().map((each) => ({ ...each.spec, resources: aggregator.discovery(each)?.resources }));
  return [...new Map([...local, ...remote].map((each) => [apiVersionOf(each), each])).values()];
}

/** Returns the versions of each group. A group has the highest priority that one of its versions asks for. */
function sortGroups(served: readonly GroupVersion[]): GroupVersion[][] {
  const sorted = served.toSorted(
    (a, b) => b.groupPriorityMinimum - a.groupPriorityMinimum || (apiVersionOf(a) < apiVersionOf(b) ? -1 : 1),
  );
  const names = [...new Set(sorted.map(({ group }) => group))];
  return names.map((name) => served.filter(({ group }) => group === name).sort(byVersionPriority));
}

/** Among equal priorities: stable, then beta, then alpha, each newest first, and then any other names. */
function byVersionPriority(first: GroupVersion, second: GroupVersion): number {
  const rank = (version: string): string => {
    const [, major, stage = 'stable', minor = 0] = /^v(\d+)(?:(alpha|beta)(\d+))?$/.exec(version) ?? [];
    return major ? `${stage} ${major} ${minor}` : '';
  };
  const [a = '', b = ''] = [first.version, second.version];
  const byName = (): number => rank(b).localeCompare(rank(a), 'en', { numeric: true }) || (a < b ? -1 : 1);
  return second.versionPriority - first.versionPriority || byName();
}

function describeGroup(members: readonly GroupVersion[]): object {
  const versions = members.map((each) => ({ groupVersion: apiVersionOf(each), version: each.version }));
  return { name: members[0]?.group, versions, preferredVersion: versions[0] };
}

function describeResource(resource: Resource): ApiResource[] {
  const { plural, singular, namespaced, kind, verbs, subresources, shortNames, categories } = resource;
  const aliases = { shortNames: omitEmpty(shortNames), categories: omitEmpty(categories) };
  return [
    { name: plural, singularName: singular, namespaced, kind, verbs, ...aliases },
    ...subresources.map((each) => ({ ...each, name: `${plural}/${each.name}`, singularName: '', namespaced })),
  ];
}

function toAggregatedGroup(members: readonly GroupVersion[]): object {
  const versions = members.map((each) => ({
    version: each.version,
    freshness: each.resources ? 'Current' : 'Stale',
    resources: toAggregatedResources(each),
  }));
  return { metadata: { name: members[0]?.group }, versions };
}

/** Nests each subresource in its resource. The custom metrics have only subresources, whose parents then have no kind. */
function toAggregatedResources({ group = '', version, resources = [] }: GroupVersion): object[] {
  const byName = new Map<string, { subresources: object[] }>();
  for (const each of resources) {
    const { name, kind, verbs, namespaced, singularName: singularResource, shortNames, categories } = each;
    const [, resource = '', subresource] = /^([^/]*)(?:\/(.*))?$/s.exec(name) ?? [];
    const responseKind = { group: each.group || group, version: each.version || version, kind };
    const scope = namespaced ? 'Namespaced' : 'Cluster';
    const bare = {
      resource,
      responseKind: { group: '', version: '', kind: '' },
      scope,
      singularResource: '',
      verbs: [],
    };
    const parent = byName.get(resource) ?? { ...bare, subresources: [] };
    if (subresource) parent.subresources.push({ subresource, responseKind, verbs });
    else Object.assign(parent, { responseKind, scope, singularResource, verbs, shortNames, categories });
    byName.set(resource, parent);
  }
  return [...byName.values()];
}
