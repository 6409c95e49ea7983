// The roles that every cluster has and that charts bind to, with the rights that Kubernetes 1.34 gives them.
import type { ObjectMeta } from '../../kube/manifest/kinds.ts';
import { type Binding, RBAC_GROUP, type Role, type Rule } from '../../kube/types/access.ts';
import { ACCOUNTS, AUTHENTICATED, MASTERS, UNAUTHENTICATED } from './users.ts';

/** While this is `true`, a start of the daemon gives a default role or binding back what it has lost. */
export const AUTO_UPDATE = 'rbac.authorization.kubernetes.io/autoupdate';

const READ = 'get list watch';
const WRITE = 'create delete deletecollection patch update';

const words = (text: string): string[] => text.trim().split(/\s+/).sort();
const may = (verbs: string, group: string, resources: string): Rule => ({
  apiGroups: [group],
  resources: words(resources),
  verbs: words(verbs),
});
const mayGet = (paths: string): Rule => ({ nonResourceURLs: words(paths), verbs: ['get'] });
const withStatus = (resources: string): string => resources.replace(/\S+/g, '$& $&/status');
const aggregateTo = (role: string): Record<string, string> => ({ [`${RBAC_GROUP}/aggregate-to-${role}`]: 'true' });

function metadataOf(name: string, labels?: Record<string, string>): ObjectMeta {
  return {
    name,
    labels: { 'kubernetes.io/bootstrapping': 'rbac-defaults', ...labels },
    annotations: { [AUTO_UPDATE]: 'true' },
  };
}

function role(name: string, ...rules: Rule[]): Role {
  return { metadata: metadataOf(name), rules };
}

/** A role for people, which takes in every role with its label, and the one such role that comes with it. */
function aggregated(name: string, partOf: string | undefined, rules: Rule[]): Role[] {
  return [
    {
      metadata: metadataOf(name, partOf ? aggregateTo(partOf) : {}),
      aggregationRule: { clusterRoleSelectors: [{ matchLabels: aggregateTo(name) }] },
    },
    { metadata: metadataOf(`system:aggregate-to-${name}`, aggregateTo(name)), rules },
  ];
}

const POD_STREAMS = 'pods/attach pods/exec pods/portforward pods/proxy';
const SCALES = 'deployments/scale replicasets/scale';
const HEALTH = '/healthz /livez /readyz';

const VIEW = [
  may(
    READ,
    '',
    'bindings configmaps endpoints events limitranges pods/log replicationcontrollers/scale serviceaccounts',
  ),
  may(READ, '', withStatus('namespaces persistentvolumeclaims pods replicationcontrollers resourcequotas services')),
  may(READ, 'discovery.k8s.io', 'endpointslices'),
  may(READ, 'apps', withStatus('daemonsets deployments replicasets statefulsets')),
  may(READ, 'apps', `controllerrevisions ${SCALES} statefulsets/scale`),
  may(READ, 'autoscaling', withStatus('horizontalpodautoscalers')),
  may(READ, 'batch', withStatus('cronjobs jobs')),
  may(READ, 'extensions', withStatus('daemonsets deployments ingresses replicasets')),
  may(READ, 'extensions', `networkpolicies ${SCALES} replicationcontrollers/scale`),
  may(READ, 'policy', withStatus('poddisruptionbudgets')),
  may(READ, 'networking.k8s.io', `${withStatus('ingresses')} networkpolicies`),
  may(READ, 'resource.k8s.io', `${withStatus('resourceclaims')} resourceclaimtemplates`),
];

const EDIT = [
  may(`${READ} ${WRITE}`, '', `${POD_STREAMS} secrets services/proxy`),
  may(WRITE, '', 'configmaps events persistentvolumeclaims pods serviceaccounts services'),
  may(WRITE, '', 'replicationcontrollers replicationcontrollers/scale'),
  may('impersonate', '', 'serviceaccounts'),
  may('create', '', 'pods/eviction serviceaccounts/token'),
  may(
    WRITE,
    'apps',
    `daemonsets deployments deployments/rollback replicasets ${SCALES} statefulsets statefulsets/scale`,
  ),
  may(WRITE, 'autoscaling', 'horizontalpodautoscalers'),
  may(WRITE, 'batch', 'cronjobs jobs'),
  may(WRITE, 'extensions', `daemonsets deployments deployments/rollback replicasets ${SCALES}`),
  may(WRITE, 'extensions', 'ingresses networkpolicies replicationcontrollers/scale'),
  may(WRITE, 'policy', 'poddisruptionbudgets'),
  may(WRITE, 'networking.k8s.io', 'ingresses networkpolicies'),
  may(`${READ} ${WRITE}`, 'coordination.k8s.io', 'leases'),
  may(WRITE, 'resource.k8s.io', 'resourceclaims resourceclaimtemplates'),
];

const ADMIN = [
  may('create', 'authorization.k8s.io', 'localsubjectaccessreviews'),
  may(`${READ} ${WRITE}`, RBAC_GROUP, 'rolebindings roles'),
];

export const DEFAULT_CLUSTER_ROLES: readonly Role[] = [
  role('cluster-admin', may('*', '*', '*'), { nonResourceURLs: ['*'], verbs: ['*'] }),
  ...aggregated('view', 'edit', VIEW),
  ...aggregated('edit', 'admin', EDIT),
  ...aggregated('admin', undefined, ADMIN),
  role(
    'system:auth-delegator',
    may('create', 'authentication.k8s.io', 'tokenreviews'),
    may('create', 'authorization.k8s.io', 'subjectaccessreviews'),
  ),
  role(
    'system:basic-user',
    may('create', 'authorization.k8s.io', 'selfsubjectaccessreviews selfsubjectrulesreviews'),
    may('create', 'authentication.k8s.io', 'selfsubjectreviews'),
  ),
  role('system:discovery', mayGet(`/api /api/* /apis /apis/* ${HEALTH} /openapi /openapi/* /version /version/`)),
  role(
    'system:monitoring',
    mayGet(`${HEALTH} /healthz/* /livez/* /readyz/* /metrics /metrics/slis`),
    may('get', '', 'nodes/metrics'),
  ),
  role('system:public-info-viewer', mayGet(`${HEALTH} /version /version/`)),
  role(
    'system:service-account-issuer-discovery',
    mayGet('/.well-known/openid-configuration /.well-known/openid-configuration/ /openid/v1/jwks /openid/v1/jwks/'),
  ),
  // In a cluster, metrics-server brings this one.
  {
    metadata: metadataOf('system:aggregated-metrics-reader', aggregateTo('view')),
    rules: [may(READ, 'metrics.k8s.io', 'nodes pods')],
  },
];

/** In `kube-system`. */
export const DEFAULT_ROLES: readonly Role[] = [
  role('extension-apiserver-authentication-reader', {
    ...may(READ, '', 'configmaps'),
    resourceNames: ['extension-apiserver-authentication'],
  }),
];

export const DEFAULT_BINDINGS: readonly Binding[] = Object.entries({
  'cluster-admin': [MASTERS],
  'system:basic-user': [AUTHENTICATED],
  'system:discovery': [AUTHENTICATED],
  'system:monitoring': ['system:monitoring'],
  'system:public-info-viewer': [AUTHENTICATED, UNAUTHENTICATED],
  'system:service-account-issuer-discovery': [ACCOUNTS],
}).map(([name, groups]) => ({
  metadata: metadataOf(name),
  roleRef: { apiGroup: RBAC_GROUP, kind: 'ClusterRole', name },
  subjects: groups.map((group) => ({ apiGroup: RBAC_GROUP, kind: 'Group', name: group })),
}));
