// The default roles that charts bind to, with the permissions that they have in Kubernetes 1.34.
import {
  AUTO_UPDATE,
  MASTERS_GROUP,
  type PolicyRule,
  RBAC_GROUP,
  type Role,
  type RoleBinding,
} from '../../kube/types/auth.ts';
import { CERTIFICATES_GROUP, SIGNERS } from '../../kube/types/certificates.ts';
import type { ObjectMeta } from '../../kube/types/meta.ts';
import { AUTHENTICATED_GROUP, SERVICE_ACCOUNTS_GROUP, UNAUTHENTICATED_GROUP } from '../authn/user.ts';

const READ = 'get list watch';
const WRITE = 'create delete deletecollection patch update';

const splitWords = (text: string): string[] => text.trim().split(/\s+/).sort();
const rule = (verbs: string, group: string, resources: string): PolicyRule => ({
  apiGroups: [group],
  resources: splitWords(resources),
  verbs: splitWords(verbs),
});
const nonResourceRule = (paths: string): PolicyRule => ({ nonResourceURLs: splitWords(paths), verbs: ['get'] });
const withStatus = (resources: string): string => resources.replace(/\S+/g, '$& $&/status');
const aggregateTo = (role: string): Record<string, string> => ({ [`${RBAC_GROUP}/aggregate-to-${role}`]: 'true' });

function defaultMetadata(name: string, labels?: Record<string, string>): ObjectMeta {
  return {
    name,
    labels: { 'kubernetes.io/bootstrapping': 'rbac-defaults', ...labels },
    annotations: { [AUTO_UPDATE]: 'true' },
  };
}

export function asDefaultRole({ metadata: { name = '', labels } = {}, rules }: Role): Role {
  return { metadata: defaultMetadata(name, labels), rules };
}

function role(name: string, ...rules: PolicyRule[]): Role {
  return { metadata: defaultMetadata(name), rules };
}

/** Returns a user-facing role that aggregates by label, and the role that supplies its default rules. */
function aggregatedRoles(name: string, partOf: string | undefined, rules: PolicyRule[]): Role[] {
  return [
    {
      metadata: defaultMetadata(name, partOf ? aggregateTo(partOf) : {}),
      aggregationRule: { clusterRoleSelectors: [{ matchLabels: aggregateTo(name) }] },
    },
    { metadata: defaultMetadata(`system:aggregate-to-${name}`, aggregateTo(name)), rules },
  ];
}

const POD_STREAMS = 'pods/attach pods/exec pods/portforward pods/proxy';
const SCALES = 'deployments/scale replicasets/scale';
const HEALTH = '/healthz /livez /readyz';

const VIEW = [
  rule(
    READ,
    '',
    'bindings configmaps endpoints events limitranges pods/log replicationcontrollers/scale serviceaccounts',
  ),
  rule(READ, '', withStatus('namespaces persistentvolumeclaims pods replicationcontrollers resourcequotas services')),
  rule(READ, 'discovery.k8s.io', 'endpointslices'),
  rule(READ, 'apps', withStatus('daemonsets deployments replicasets statefulsets')),
  rule(READ, 'apps', `controllerrevisions ${SCALES} statefulsets/scale`),
  rule(READ, 'autoscaling', withStatus('horizontalpodautoscalers')),
  rule(READ, 'batch', withStatus('cronjobs jobs')),
  rule(READ, 'extensions', withStatus('daemonsets deployments ingresses replicasets')),
  rule(READ, 'extensions', `networkpolicies ${SCALES} replicationcontrollers/scale`),
  rule(READ, 'policy', withStatus('poddisruptionbudgets')),
  rule(READ, 'networking.k8s.io', `${withStatus('ingresses')} networkpolicies`),
  rule(READ, 'resource.k8s.io', `${withStatus('resourceclaims')} resourceclaimtemplates`),
];

const EDIT = [
  rule(`${READ} ${WRITE}`, '', `${POD_STREAMS} secrets services/proxy`),
  rule(WRITE, '', 'configmaps events persistentvolumeclaims pods serviceaccounts services'),
  rule(WRITE, '', 'replicationcontrollers replicationcontrollers/scale'),
  rule('impersonate', '', 'serviceaccounts'),
  rule('create', '', 'pods/eviction serviceaccounts/token'),
  rule(
    WRITE,
    'apps',
    `daemonsets deployments deployments/rollback replicasets ${SCALES} statefulsets statefulsets/scale`,
  ),
  rule(WRITE, 'autoscaling', 'horizontalpodautoscalers'),
  rule(WRITE, 'batch', 'cronjobs jobs'),
  rule(WRITE, 'extensions', `daemonsets deployments deployments/rollback replicasets ${SCALES}`),
  rule(WRITE, 'extensions', 'ingresses networkpolicies replicationcontrollers/scale'),
  rule(WRITE, 'policy', 'poddisruptionbudgets'),
  rule(WRITE, 'networking.k8s.io', 'ingresses networkpolicies'),
  rule(`${READ} ${WRITE}`, 'coordination.k8s.io', 'leases'),
  rule(WRITE, 'resource.k8s.io', 'resourceclaims resourceclaimtemplates'),
];

const ADMIN = [
  rule('create', 'authorization.k8s.io', 'localsubjectaccessreviews'),
  rule(`${READ} ${WRITE}`, RBAC_GROUP, 'rolebindings roles'),
];

export const DEFAULT_CLUSTER_ROLES: readonly Role[] = [
  role('cluster-admin', rule('*', '*', '*'), { nonResourceURLs: ['*'], verbs: ['*'] }),
  ...aggregatedRoles('view', 'edit', VIEW),
  ...aggregatedRoles('edit', 'admin', EDIT),
  ...aggregatedRoles('admin', undefined, ADMIN),
  role(
    'system:auth-delegator',
    rule('create', 'authentication.k8s.io', 'tokenreviews'),
    rule('create', 'authorization.k8s.io', 'subjectaccessreviews'),
  ),
  role(
    'system:basic-user',
    rule('create', 'authorization.k8s.io', 'selfsubjectaccessreviews selfsubjectrulesreviews'),
    rule('create', 'authentication.k8s.io', 'selfsubjectreviews'),
  ),
  ...Object.values(SIGNERS).map((signer) =>
    role(`system:${CERTIFICATES_GROUP}:${signer.replace('kubernetes.io/', '')}-approver`, {
      ...rule('approve', CERTIFICATES_GROUP, 'signers'),
      resourceNames: [signer],
    }),
  ),
  role(
    'system:discovery',
    nonResourceRule(`/api /api/* /apis /apis/* ${HEALTH} /openapi /openapi/* /version /version/`),
  ),
  role(
    'system:monitoring',
    nonResourceRule(`${HEALTH} /healthz/* /livez/* /readyz/* /metrics /metrics/slis`),
    rule('get', '', 'nodes/metrics'),
  ),
  role('system:public-info-viewer', nonResourceRule(`${HEALTH} /version /version/`)),
  role(
    'system:service-account-issuer-discovery',
    nonResourceRule(
      '/.well-known/openid-configuration /.well-known/openid-configuration/ /openid/v1/jwks /openid/v1/jwks/',
    ),
  ),
  // In a cluster, metrics-server installs this role.
  {
    metadata: defaultMetadata('system:aggregated-metrics-reader', aggregateTo('view')),
    rules: [rule(READ, 'metrics.k8s.io', 'nodes pods')],
  },
];

/** These are created in `kube-system`. */
export const DEFAULT_ROLES: readonly Role[] = [
  role('extension-apiserver-authentication-reader', {
    ...rule(READ, '', 'configmaps'),
    resourceNames: ['extension-apiserver-authentication'],
  }),
];

export const DEFAULT_CLUSTER_ROLE_BINDINGS: readonly RoleBinding[] = Object.entries({
  'cluster-admin': [MASTERS_GROUP],
  'system:basic-user': [AUTHENTICATED_GROUP],
  'system:discovery': [AUTHENTICATED_GROUP],
  'system:monitoring': ['system:monitoring'],
  'system:public-info-viewer': [AUTHENTICATED_GROUP, UNAUTHENTICATED_GROUP],
  'system:service-account-issuer-discovery': [SERVICE_ACCOUNTS_GROUP],
}).map(([name, groups]) => ({
  metadata: defaultMetadata(name),
  roleRef: { apiGroup: RBAC_GROUP, kind: 'ClusterRole', name },
  subjects: groups.map((group) => ({ apiGroup: RBAC_GROUP, kind: 'Group', name: group })),
}));
