// Seeded roles and bindings, and questions about them. The vocabulary is small, so that rules and questions often meet.
import { Random } from '../../../src/kube/policy/fuzz/random.ts';
import { RBAC } from '../../support/access.ts';

const VERBS = ['get', 'list', 'watch', 'create', 'patch', 'delete'];
const TARGETS = [
  ['', 'pods pods/log pods/status secrets namespaces */status'],
  ['apps', 'deployments deployments/scale */scale'],
].map(([group, resources]) => ({ group, resources: resources.split(' ') }));
const NAMES = ['a', 'b'];
const URLS = ['/logs', '/logs/*', '/logs/a', '/l*', '*'];
const DEFAULT_ROLES = ['view', 'edit', 'admin', 'system:auth-delegator'];
const AUTHORIZATION = '/apis/authorization.k8s.io/v1';

/** `objects` are to be created in order. Each question is a request, which changes nothing. */
export function accessQuestions(seed, count) {
  const random = new Random(seed);
  const pick = (items) => random.pick(items);
  const some = (items, most = 2) => random.shuffled(items).slice(0, 1 + random.below(most));
  const oneIn = (odds) => random.below(odds) === 0;
  const orAny = (items) => (oneIn(5) ? ['*'] : items);
  // Each seed has names of its own, so that all can share one server.
  const own = (name) => `${name}-${seed}`;
  const namespaces = ['north', 'south'].map(own);
  const groups = ['staff', 'guests'].map(own);
  const accounts = namespaces.map((namespace) => `system:serviceaccount:${namespace}:robot`);
  const users = [...['ann', 'bob', 'eve'].map(own), ...accounts];

  const rule = (isClusterWide) => {
    if (isClusterWide && oneIn(6)) return { nonResourceURLs: some(URLS), verbs: orAny(some(['get', 'post'])) };
    const { group, resources } = pick(TARGETS);
    const resourceNames = oneIn(4) ? some(NAMES) : undefined;
    return {
      apiGroups: orAny([group]),
      resources: orAny(some(resources, 3)),
      verbs: orAny(some(VERBS, 4)),
      resourceNames,
    };
  };
  const privilege = () => ({
    apiGroups: [RBAC],
    resources: some(['roles', 'clusterroles']),
    verbs: some(['bind', 'escalate']),
    resourceNames: oneIn(2) ? some(['view', own('role0'), own('role1')]) : undefined,
  });
  const objectOf = (kind, name, namespace, rest) => ({
    apiVersion: `${RBAC}/v1`,
    kind: namespace ? kind : `Cluster${kind}`,
    metadata: { name, namespace },
    ...rest,
  });
  const role = (name, namespace, most) => {
    const rules = Array.from({ length: 1 + random.below(most) }, () => (oneIn(10) ? privilege() : rule(!namespace)));
    return objectOf('Role', name, namespace, { rules });
  };
  const subject = (namespace) =>
    pick([
      { kind: 'User', name: pick(users) },
      { kind: 'User', name: pick(users) },
      { kind: 'Group', name: pick([...groups, `system:serviceaccounts:${pick(namespaces)}`]) },
      { kind: 'ServiceAccount', name: 'robot', namespace: namespace && oneIn(2) ? undefined : pick(namespaces) },
    ]);
  const roleNames = [0, 1, 2, 3].map((index) => own(`role${index}`));
  const binding = (name, namespace) => {
    const kind = namespace && oneIn(2) ? 'Role' : 'ClusterRole';
    const roleName = oneIn(10) ? 'missing' : kind === 'ClusterRole' && oneIn(4) ? pick(DEFAULT_ROLES) : pick(roleNames);
    return objectOf('RoleBinding', name, namespace, {
      roleRef: { kind, name: roleName },
      subjects: [subject(namespace)],
    });
  };
  const places = [undefined, ...namespaces];
  const managing = { apiGroups: [RBAC], resources: ['*'], verbs: ['create', 'patch'] };
  const objects = [
    ...namespaces.map((name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } })),
    ...places.flatMap((place) => roleNames.map((name) => role(name, place, 3))),
    ...places.flatMap((place) => [0, 1, 2, 3].map((index) => binding(own(`binding${index}`), place))),
    // Everyone may write roles, so that only the escalation check can deny such a write.
    objectOf('Role', own('managing'), undefined, { rules: [managing] }),
    objectOf('RoleBinding', own('managing'), undefined, {
      roleRef: { kind: 'ClusterRole', name: own('managing') },
      subjects: users.map((name) => ({ kind: 'User', name })),
    }),
  ];

  const asker = () => ({ user: pick(users), groups: oneIn(2) ? some(groups) : [] });
  const attributes = () => {
    const { group, resources } = pick(TARGETS);
    const [resource, subresource] = pick(resources.filter((each) => !each.startsWith('*'))).split('/');
    const name = subresource || oneIn(2) ? pick(NAMES) : undefined;
    return { verb: pick(VERBS), group, resource, subresource, name, namespace: pick(places) };
  };
  const spec = () =>
    oneIn(5)
      ? {
          nonResourceAttributes: {
            verb: pick(['get', 'post']),
            path: pick(['/logs', '/logs/a', '/logs/b', '/api', '/x']),
          },
        }
      : { resourceAttributes: { ...attributes(), ...(oneIn(10) && { [pick(['verb', 'resource', 'group'])]: '*' }) } };
  const post = (path, body, as) => ({ method: 'POST', path, body, as });
  const collection = ({ kind, metadata: { namespace } }) =>
    `/apis/${RBAC}/v1${namespace ? `/namespaces/${namespace}` : ''}/${kind.toLowerCase()}s`;
  const attempt = (object) => post(`${collection(object)}?dryRun=All`, object, asker());

  const kinds = {
    review: () => post(`${AUTHORIZATION}/subjectaccessreviews`, { spec: { ...spec(), ...asker() } }),
    ownReview: () => post(`${AUTHORIZATION}/selfsubjectaccessreviews`, { spec: spec() }, asker()),
    rules: () => post(`${AUTHORIZATION}/selfsubjectrulesreviews`, { spec: { namespace: pick(namespaces) } }, asker()),
    request() {
      const { group, resource, subresource, name, namespace = pick(namespaces) } = attributes();
      const base = `${group ? `/apis/${group}` : '/api'}/v1`;
      const place =
        resource === 'namespaces'
          ? [resource, name && namespace]
          : ['namespaces', namespace, resource, name, subresource];
      const selector = !name && oneIn(2) ? `&fieldSelector=metadata.name%3D${pick(NAMES)}` : '';
      const path = `${[base, ...place].filter(Boolean).join('/')}?dryRun=All${selector}`;
      return { method: !subresource && name && oneIn(2) ? 'DELETE' : 'GET', path, as: asker() };
    },
    newRole() {
      const object = role('new', pick(places), 1);
      if (object.kind === 'ClusterRole' && oneIn(4))
        object.aggregationRule = { clusterRoleSelectors: [{ matchLabels: { a: 'b' } }] };
      return attempt(object);
    },
    newBinding: () => attempt(binding('new', pick(places))),
    changedRole() {
      const object = role(pick(roleNames), pick(places), 1);
      const body = oneIn(4) ? { metadata: { finalizers: ['a.example/hold'] } } : { rules: object.rules };
      const path = `${collection(object)}/${object.metadata.name}?dryRun=All`;
      return { method: 'PATCH', path, type: 'application/merge-patch+json', body, as: asker() };
    },
  };
  const questions = Array.from({ length: count }, () => pick(Object.keys(kinds))).map((kind) => ({
    kind,
    ...kinds[kind](),
  }));
  return { objects, questions };
}
