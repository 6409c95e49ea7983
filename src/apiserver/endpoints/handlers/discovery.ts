// The paths that name no resource: what the server is, whether it is well, and what it serves.
import { VERSION } from '../../../base/version.ts';
import type { Resource } from '../../../kube/machinery/schema/schema.ts';
import { DISCOVERY_MEDIA_TYPE, type GroupDiscovery } from '../../../kube/types/meta.ts';
import { pathNotFound } from '../../errors.ts';
import type { Kinds } from '../../registry/kinds.ts';
import type { Reply } from '../request/context.ts';
import { METRICS_RESOURCES } from './resource-metrics.ts';
import { REVIEW_RESOURCES } from './reviews.ts';
import { servedSubresources } from './routes.ts';

const SERVER_VERSION = {
  major: '1',
  minor: '34',
  gitVersion: `v1.34.0+lxpod.${VERSION}`,
  gitCommit: '',
  gitTreeState: '',
  buildDate: '',
  goVersion: '',
  compiler: '',
  platform: `linux/${process.arch === 'x64' ? 'amd64' : process.arch}`,
};

export const HEALTHY: Reply = { contentType: 'text/plain', stream: async (response) => void response.end('ok') };

/** What anyone may ask, with or without a credential. */
export function servePublicPath(path: string): Reply | undefined {
  if (path === '/version') return { body: SERVER_VERSION };
  return ['/healthz', '/livez', '/readyz'].includes(path) ? HEALTHY : undefined;
}

export function serveDiscovery(path: string, accept: string, kinds: Kinds): Reply {
  const resources = [
    ...kinds.all().map((kind) => ({ ...kind, subresources: servedSubresources(kind) })),
    ...REVIEW_RESOURCES,
    ...METRICS_RESOURCES,
  ];
  const [, root, first, second] = path.split('/');
  if (root !== 'api' && root !== 'apis') throw pathNotFound();
  const underRoot = resources.filter(({ group }) => (group === '') === (root === 'api'));
  const groups = [...new Set(underRoot.map(({ group }) => group))].map((name) =>
    underRoot.filter(({ group }) => group === name),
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
  const members = underRoot.filter(({ group, apiVersion }) =>
    isGroup ? group === first : apiVersion === groupVersion,
  );
  if (members.length === 0) throw pathNotFound();
  if (isGroup) return { body: { kind: 'APIGroup', apiVersion: 'v1', ...describeGroup(members) } };
  return {
    body: { kind: 'APIResourceList', apiVersion: 'v1', groupVersion, resources: members.flatMap(describeResource) },
  };
}

/** The preferred one first: stable before beta before alpha, then the newest, and last those of any other form. */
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
    ...subresources.map((part) => ({ ...part, name: `${plural}/${part.name}`, singularName: '', namespaced })),
  ];
}

function toAggregatedGroup(members: readonly Resource[]): GroupDiscovery {
  const describe = (
    resource: Resource,
  ): GroupDiscovery['versions'][0]['resources'][0] & { subresources: object[] } => ({
    resource: resource.plural,
    responseKind: { group: resource.group, version: resource.version, kind: resource.kind },
    scope: resource.namespaced ? 'Namespaced' : 'Cluster',
    singularResource: resource.singular,
    verbs: resource.verbs,
    ...aliases(resource),
    subresources: resource.subresources.map(
      ({ name, group = resource.group, version = resource.version, kind, verbs }) => ({
        subresource: name,
        responseKind: { group, version, kind },
        verbs,
      }),
    ),
  });
  const versions = sortedVersions(members).map((version) => ({
    version,
    freshness: 'Current' as const,
    resources: members.filter((member) => member.version === version).map(describe),
  }));
  return { metadata: { name: members[0]?.group || undefined }, versions };
}

function aliases({ shortNames, categories }: Resource): { shortNames?: string[]; categories?: string[] } {
  return { ...(shortNames.length > 0 && { shortNames }), ...(categories.length > 0 && { categories }) };
}
