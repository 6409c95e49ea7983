// Serves the version, the health checks, and API discovery in both its legacy and its aggregated form.
import { KUBERNETES_VERSION, toGoArch } from '../../../base/version.ts';
import type { Resource } from '../../../kube/machinery/schema/schema.ts';
import { DISCOVERY_MEDIA_TYPE, omitEmpty } from '../../../kube/types/meta.ts';
import { pathNotFound } from '../../errors.ts';
import type { Kinds } from '../../registry/kinds.ts';
import { rawReply, type Reply } from '../request/context.ts';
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

export function serveDiscovery(path: string, accept: string, kinds: Kinds): Reply {
  const all = [
    ...kinds.all().map((kind) => ({ ...kind, subresources: servedSubresources(kind) })),
    ...REVIEW_RESOURCES,
    ...METRICS_RESOURCES,
  ];
  const [, root, first, second] = path.split('/');
  if (root !== 'api' && root !== 'apis') throw pathNotFound();
  const served = all.filter(({ group }) => (group === '') === (root === 'api'));
  const groups = [...new Set(served.map(({ group }) => group))].map((name) =>
    served.filter(({ group }) => group === name),
  );

  if (first === undefined) {
    if (accept.includes('as=APIGroupDiscoveryList') && accept.split(/[;,]/).includes('v=v2')) {
      const head = { kind: 'APIGroupDiscoveryList', apiVersion: 'apidiscovery.k8s.io/v2', metadata: {} };
      return { contentType: DISCOVERY_MEDIA_TYPE, body: { ...head, items: groups.map(toAggregatedGroup) } };
    }
    if (root === 'api') return { body: { kind: 'APIVersions', versions: ['v1'], serverAddressByClientCIDRs: [] } };
    return { body: { kind: 'APIGroupList', apiVersion: 'v1', groups: groups.map(describeGroup) } };
  }
  const isGroup = root === 'apis' && second === undefined;
  const groupVersion = root === 'api' ? first : `${first}/${second}`;
  const members = served.filter(({ group, apiVersion }) => (isGroup ? group === first : apiVersion === groupVersion));
  if (members.length === 0) throw pathNotFound();
  if (isGroup) return { body: { kind: 'APIGroup', apiVersion: 'v1', ...describeGroup(members) } };
  const resources = members.flatMap(describeResource);
  return { body: { kind: 'APIResourceList', apiVersion: 'v1', groupVersion, resources } };
}

/**
 * Sorts by Kubernetes' version priority: stable, then beta, then alpha, each newest first, and then any other names.
 */
function sortedVersions(members: readonly Resource[]): string[] {
  const rank = (version: string): string => {
    const [, major, stage = 'stable', minor = 0] = /^v(\d+)(?:(alpha|beta)(\d+))?$/.exec(version) ?? [];
    return major ? `${stage} ${major} ${minor}` : '';
  };
  const versions = [...new Set(members.map(({ version }) => version))];
  return versions.sort((a, b) => rank(b).localeCompare(rank(a), 'en', { numeric: true }) || (a < b ? -1 : 1));
}

function describeGroup(members: readonly Resource[]): object {
  const name = members[0]?.group;
  const versions = sortedVersions(members).map((version) => ({ groupVersion: `${name}/${version}`, version }));
  return { name, versions, preferredVersion: versions[0] };
}

function describeResource(resource: Resource): object[] {
  const { plural, singular, namespaced, kind, verbs, subresources } = resource;
  return [
    { name: plural, singularName: singular, namespaced, kind, verbs, ...aliases(resource) },
    ...subresources.map((each) => ({ ...each, name: `${plural}/${each.name}`, singularName: '', namespaced })),
  ];
}

function toAggregatedGroup(members: readonly Resource[]): object {
  const versions = sortedVersions(members).map((version) => ({
    version,
    freshness: 'Current',
    resources: members.filter((member) => member.version === version).map(toAggregatedResource),
  }));
  return { metadata: { name: members[0]?.group || undefined }, versions };
}

function toAggregatedResource(resource: Resource): object {
  const { group, version, kind } = resource;
  return {
    resource: resource.plural,
    responseKind: { group, version, kind },
    scope: resource.namespaced ? 'Namespaced' : 'Cluster',
    singularResource: resource.singular,
    verbs: resource.verbs,
    ...aliases(resource),
    subresources: resource.subresources.map((each) => ({
      subresource: each.name,
      responseKind: { group: each.group ?? group, version: each.version ?? version, kind: each.kind },
      verbs: each.verbs,
    })),
  };
}

function aliases({ shortNames, categories }: Resource): object {
  return { shortNames: omitEmpty(shortNames), categories: omitEmpty(categories) };
}
