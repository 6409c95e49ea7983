// Generates ValidatingAdmissionPolicies with their bindings, and Pods and Deployments for them to validate.

/** Productions by the type of their result. `<type>` is another production, and POD the Pod or its template. */
const GRAMMAR = {
  bool: `!(<bool>) ¦ (<bool> && <bool>) ¦ (<bool> || <bool>) ¦ (<bool> ? <bool> : <bool>) ¦ <int> < <int> ¦ <int> >= <int> ¦ <int> == <int>
    ¦ <text> == <text> ¦ <text> < <text> ¦ <text> in <texts> ¦ <text>.startsWith(<text>) ¦ <text>.contains(<text>) ¦ <text>.matches('^[a-z]+(:\\\\d)?')
    ¦ POD.spec.containers.all(c, <each>) ¦ POD.spec.containers.exists(c, <each>) ¦ POD.spec.containers.exists_one(c, <each>)
    ¦ POD.spec.?initContainers.orValue([]).all(c, <each>) ¦ POD.spec.containers.all(i, c, i == 0 || <each>) ¦ <texts>.isSorted()
    ¦ sets.intersects(<texts>, <texts>) ¦ sets.contains(<texts>, <texts>) ¦ isQuantity(<text>) ¦ isIP(<text>) ¦ isURL(<text>) ¦ isSemver(<text>, true)
    ¦ quantity(<amount>).isLessThan(quantity(<amount>)) ¦ quantity(<amount>).add(quantity(<amount>)).compareTo(quantity('1Gi')) > 0
    ¦ cidr('10.0.0.0/8').containsIP(POD.metadata.annotations.address) ¦ ip(POD.metadata.annotations.address).isGlobalUnicast()
    ¦ format.dns1123Label().validate(<text>).hasValue() ¦ duration(POD.metadata.annotations.ttl) > duration('30m')
    ¦ POD.metadata.labels.exists(k, v, v == <text>) ¦ semver(POD.metadata.labels.version, true).isGreaterThan(semver('1.2.0'))
    ¦ has(POD.spec.hostNetwork) ¦ POD.spec.hostNetwork ¦ has(POD.metadata.annotations) ¦ has(POD.metadata.labels.team) ¦ oldObject == null
    ¦ POD.spec.?securityContext.runAsNonRoot.orValue(false) ¦ 'team' in POD.metadata.labels ¦ has(oldObject.spec) ¦ request.operation == 'CREATE'`,
  each: `<bool> ¦ c.image.endsWith(':latest') ¦ has(c.securityContext) ¦ c.securityContext.privileged == true ¦ c.imagePullPolicy == 'Always'
    ¦ !c.?securityContext.privileged.orValue(false) ¦ c.?ports.orValue([]).all(p, p.containerPort > 1024 && p.protocol == 'TCP')
    ¦ quantity(c.resources.limits.memory).isGreaterThan(quantity('100Mi')) ¦ c.resources.?limits[?'cpu'].optMap(x, x == '500m').orValue(true)`,
  int: `(<int> + <int>) ¦ (<int> * <int>) ¦ (<int> / <int>) ¦ (<int> % <int>) ¦ size(<text>) ¦ size(<texts>) ¦ <text>.indexOf(<text>) ¦ int(<text>)
    ¦ [int(<int>), int(<int>)].max() ¦ 0 ¦ 1 ¦ 3 ¦ 9223372036854775807 ¦ size(POD.spec.containers) ¦ POD.spec.terminationGracePeriodSeconds
    ¦ object.spec.?replicas.orValue(1) ¦ POD.spec.containers.map(c, size(c.name)).sum() ¦ int(params.data.most)`,
  text: `(<text> + <text>) ¦ <text>.upperAscii() ¦ <text>.replace('a', <text>) ¦ <text>.substring(1) ¦ <texts>.join('-') ¦ string(<int>) ¦ <text>.find('[0-9]+')
    ¦ <texts>[0] ¦ '' ¦ 'red' ¦ 'app' ¦ '12' ¦ object.kind ¦ POD.metadata.labels.team ¦ POD.metadata.labels[?'team'].orValue('none') ¦ params.data.team
    ¦ POD.spec.containers[0].image ¦ namespaceObject.metadata.name ¦ request.resource.resource ¦ variables.first ¦ url('https://a.example:8443/x').getPort()`,
  texts: `<text>.split(':') ¦ <texts>.filter(t, t != <text>) ¦ (<texts> + <texts>) ¦ <texts>.distinct() ¦ <text>.findAll('[a-z]') ¦ ['red', 'blue']
    ¦ POD.spec.containers.map(c, string(c.name)) ¦ POD.metadata.labels.map(k, string(k)).sort()`,
  amount: `'1' ¦ '500m' ¦ '0.5Gi' ¦ '1e3' ¦ '1GB' ¦ POD.spec.containers[0].resources.limits.memory`,
};
const PRODUCTIONS = Object.fromEntries(Object.entries(GRAMMAR).map(([type, text]) => [type, text.split(/\s*¦\s*/)]));

export function expressionOf(random, type, depth) {
  const choices = PRODUCTIONS[type].filter((each) => depth > 0 || !/<\w+>/.test(each));
  return random.pick(choices).replace(/<(\w+)>/g, (_, inner) => expressionOf(random, inner, depth - 1));
}

function workloadOf(random, name, kind) {
  const maybe = (value) => (random.below(2) ? value : undefined);
  const container = (name) => ({
    name,
    image: random.pick(['app:1', 'app:latest', 'registry.example/red']),
    ports: maybe([{ containerPort: random.pick([80, 8080]) }]),
    resources: maybe({ limits: { memory: random.pick(['64Mi', '1.5Gi']), cpu: maybe('0.5') } }),
    securityContext: maybe({ privileged: maybe(random.below(2) === 0) }),
  });
  const labels = {
    pair: name,
    team: maybe(random.pick(['red', 'blue'])),
    version: maybe(random.pick(['v1.3', '1.0.0'])),
  };
  const annotations = maybe({
    address: random.pick(['10.1.2.3', '::1', '010.0.0.1']),
    ttl: random.pick(['1h', '90s', '1d']),
  });
  const spec = {
    containers: ['web', 'app'].slice(random.below(2)).map(container),
    initContainers: maybe([container('setup')]),
    hostNetwork: random.pick([undefined, undefined, false]),
    securityContext: maybe({ runAsNonRoot: maybe(true) }),
  };
  const metadata = { name, namespace: 'default', labels, annotations };
  const template = { metadata: { labels, annotations }, spec };
  if (kind === 'Pod') return { apiVersion: 'v1', kind, metadata, spec };
  return {
    apiVersion: 'apps/v1',
    kind,
    metadata,
    spec: { replicas: maybe(3), selector: { matchLabels: { pair: name } }, template },
  };
}

export const PARAMETERS = {
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: 'parameters', namespace: 'default' },
  data: { team: 'red', most: '2' },
};

/** A policy, its binding, and an object that no other pair's binding selects. */
export function pairOf(random, name) {
  const kind = random.pick(['Pod', 'Deployment']);
  const make = (type, depth) =>
    expressionOf(random, type, depth).replaceAll('POD', kind === 'Pod' ? 'object' : 'object.spec.template');
  const rarely = (value) => (random.below(6) === 0 ? value : undefined);
  const rule = {
    apiGroups: ['', 'apps'],
    apiVersions: ['*'],
    operations: ['CREATE'],
    resources: rarely(['pods/*']) ?? ['pods', 'deployments'],
  };
  const frame = { apiVersion: 'admissionregistration.k8s.io/v1', metadata: { name } };
  const policy = {
    failurePolicy: random.pick(['Fail', 'Fail', 'Ignore']),
    paramKind: { apiVersion: 'v1', kind: 'ConfigMap' },
    matchConstraints: {
      resourceRules: [rule],
      excludeResourceRules: rarely([
        { ...rule, resources: ['deployments'], scope: random.pick(['Cluster', 'Namespaced']) },
      ]),
      namespaceSelector: rarely({ matchLabels: { 'kubernetes.io/metadata.name': random.pick(['default', 'other']) } }),
    },
    matchConditions: rarely([{ name: 'when', expression: `(${make('bool', 0)}) == true` }]),
    variables: [{ name: 'first', expression: make('text', 0).replace('variables.first', "'blue'") }],
    validations: Array.from({ length: 1 + random.below(2) }, (_, index) => ({
      expression: `(${make('bool', 3)}) == true`,
      message: `validation ${index}`,
      messageExpression: rarely(`'found ' + string(${make('text', 1)})`),
    })),
  };
  const binding = {
    policyName: name,
    validationActions: rarely(['Warn']) ?? ['Deny'],
    paramRef: {
      name: (random.below(2) && rarely('missing')) || 'parameters',
      parameterNotFoundAction: random.pick(['Allow', 'Deny']),
    },
    matchResources: { objectSelector: { matchLabels: { pair: name } } },
  };
  const pair = {
    policy: { ...frame, kind: 'ValidatingAdmissionPolicy', spec: policy },
    binding: { ...frame, kind: 'ValidatingAdmissionPolicyBinding', spec: binding },
    object: workloadOf(random, name, kind),
  };
  // JSON leaves out what is undefined.
  return JSON.parse(JSON.stringify(pair));
}
