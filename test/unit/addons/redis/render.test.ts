// Each field's effect on the objects. Those that the operator acts on itself are in operator.test.ts and plan.test.ts.
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { findNoEffectFields } from '../../../../src/addons/redis/api/no-effect-fields.ts';
import { clusterSchema } from '../../../../src/addons/redis/api/schema.ts';
import { renderChecked } from '../../../../src/addons/redis/check.ts';
import { volumeSizeOf } from '../../../../src/addons/redis/render/render.ts';
import { quoteConfigWord } from '../../../../src/addons/redis/valkey/acl.ts';
import { check, rec, TARGET } from '../../../support/redis.ts';

/** The objects as `KIND NAME`, and short ways to their parts. They must all be valid. */
function rendered(spec, target) {
  const checked = check(rec(spec));
  const { objects, diagnostics: findings } = renderChecked(checked.objects, { ...TARGET, ...target });
  expect([...checked.diagnostics, ...findings].filter(({ severity }) => severity === 'error')).toEqual([]);
  const all = Object.fromEntries(objects.map((object) => [`${object.kind} ${object.metadata.name}`, object]));
  const set = all['StatefulSet cache'].spec;
  const { spec: pod, metadata: meta } = set.template;
  const [server, sentinel] = pod.containers;
  const env = ({ env: list }) => Object.fromEntries(list.map(({ name, value }) => [name, value]));
  const config = (container) => env(container).LXPOD_CONFIG.split('\n');
  const apart = pod.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.map(
    ({ topologyKey }) => topologyKey,
  );
  return { all, set, pod, meta, server, sentinel, env, config, apart, claim: set.volumeClaimTemplates?.[0] };
}

const has = (...items) => expect.arrayContaining(items);
const like = (object) => expect.objectContaining(object);
const HOST = 'kubernetes.io/hostname';
const proxy = { certificates: { proxyCertificateSecretName: 'front' } };
const route = (method) => ({
  ...proxy,
  ingressOrRouteSpec: { method, apiFqdnUrl: 'a', dbFqdnSuffix: '.example.test', ingressAnnotations: { a: 'b' } },
});
const preferred = {
  preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, podAffinityTerm: { topologyKey: 'rack' } }],
};

/** A manifest, a part of what it renders to, and what that must be. */
const EFFECTS = [
  [{ antiAffinityAdditionalTopologyKeys: ['zone'] }, ({ apart }) => apart, [HOST, 'zone']],
  [
    { bootstrapperImageSpec: { versionTag: '8' } },
    ({ server, sentinel }) => [server.image, sentinel.image],
    ['valkey/valkey:9', 'valkey/valkey:8'],
  ],
  [
    { bootstrapperResources: { requests: { cpu: 1 } } },
    ({ sentinel }) => sentinel.resources,
    { requests: { cpu: '1' } },
  ],
  [
    proxy,
    ({ config, server }) => [config(server), server.ports[0]],
    [has('port 6379', 'tls-port 6380', 'tls-replication no'), { name: 'db', containerPort: 6380 }],
  ],
  [
    { dataInternodeEncryption: true },
    ({ config, server, sentinel }) => [config(server), config(sentinel)],
    [has('port 6380', 'tls-port 6379', 'tls-replication yes'), has('port 0', 'tls-port 8001')],
  ],
  [{ ...proxy, dataInternodeEncryption: true }, ({ config, server }) => config(server), has('port 0', 'tls-port 6379')],
  [
    { clusterCredentialSecretName: 'login', clusterCredentialSecretType: 'kubernetes' },
    ({ all }) => ['Secret login' in all, 'Secret cache' in all],
    [true, false],
  ],
  [
    { containerTimezone: { timezoneName: 'Asia/Tokyo' } },
    ({ env, server, sentinel }) => [env(server).TZ, env(sentinel).TZ],
    ['Asia/Tokyo', 'Asia/Tokyo'],
  ],
  [
    { containerTimezone: { propagateHost: {} } },
    ({ pod, server }) => [pod.volumes, server.volumeMounts],
    [has(like({ hostPath: { path: '/etc/localtime' } })), has(like({ mountPath: '/etc/localtime' }))],
  ],
  [
    { createServiceAccount: false },
    ({ all, pod }) => ['ServiceAccount cache' in all, pod.serviceAccountName],
    [false, undefined],
  ],
  [{ serviceAccountName: 'db' }, ({ all, pod }) => ['ServiceAccount db' in all, pod.serviceAccountName], [true, 'db']],
  [
    { enforceIPv4: true },
    ({ config, env, server, all }) => [
      config(server),
      env(server).ENFORCE_IPV4,
      all['Service cache-db'].spec.ipFamilies,
    ],
    [has('bind *'), 'true', ['IPv4']],
  ],
  [
    { redisEnterpriseIPFamily: 'IPv6' },
    ({ config, sentinel, all }) => [config(sentinel), all['Service cache-nodes'].spec.ipFamilies],
    [has('bind ::*'), ['IPv6']],
  ],
  [
    { extraEnvVars: [{ name: 'A', value: 'b' }] },
    ({ env, server, sentinel }) => [env(server).A, env(sentinel).A],
    ['b', 'b'],
  ],
  [
    { extraLabels: { team: 'a', app: 'b' } },
    ({ all, meta, claim }) => [
      ...new Set(
        [meta, claim.metadata, ...Object.values(all).map((each) => each.metadata)].map(
          ({ labels }) => labels.team + labels.app,
        ),
      ),
    ],
    ['aredis-enterprise'],
  ],
  [
    { hostAliases: [{ ip: '192.0.2.1', hostnames: ['a'] }] },
    ({ pod }) => pod.hostAliases,
    [{ ip: '192.0.2.1', hostnames: ['a'] }],
  ],
  [
    route('ingress'),
    ({ all }) => [all['Ingress cache-db'].metadata.annotations, all['Ingress cache-db'].spec.rules[0].host],
    [{ a: 'b' }, 'cache-db.example.test'],
  ],
  [
    route('openShiftRoute'),
    ({ all }) => all['Route cache-db'].spec,
    like({ host: 'cache-db.example.test', tls: { termination: 'passthrough' } }),
  ],
  [
    route('istio'),
    ({ all }) => [
      all['Gateway cache-db'].spec.servers[0].tls.mode,
      all['VirtualService cache-db'].spec.tls[0].route[0].destination.host,
    ],
    ['PASSTHROUGH', 'cache-db.default.svc.cluster.local'],
  ],
  [{ nodeSelector: { a: 'b' } }, ({ pod }) => pod.nodeSelector, { a: 'b' }],
  [
    { nodes: 5 },
    ({ set, all }) => [set.replicas, all['ConfigMap cache-script'].data['server.conf']],
    [5, expect.stringContaining('min-replicas-to-write 2\n')],
  ],
  [
    { persistentSpec: { storageClassName: 'fast', volumeSize: '3Gi' } },
    ({ claim }) => claim.spec,
    like({ storageClassName: 'fast', resources: { requests: { storage: '3Gi' } } }),
  ],
  [
    { persistentSpec: { enabled: false } },
    ({ claim, config, server }) => [claim, config(server)],
    [undefined, has('appendonly no')],
  ],
  [
    { podAnnotations: { a: '1', b: '1' }, redisEnterprisePodAnnotations: { b: '2' } },
    ({ meta }) => meta.annotations,
    { a: '1', b: '2' },
  ],
  [{ podAntiAffinity: preferred }, ({ pod }) => pod.affinity, { podAntiAffinity: preferred }],
  [{ podTolerations: [{ operator: 'Exists' }] }, ({ pod }) => pod.tolerations, [{ operator: 'Exists' }]],
  [{ priorityClassName: 'high' }, ({ pod }) => pod.priorityClassName, 'high'],
  [{ pullSecrets: [{ name: 'login' }] }, ({ pod }) => pod.imagePullSecrets, [{ name: 'login' }]],
  [
    { rackAwarenessNodeLabel: 'rack' },
    ({ apart, pod }) => [
      apart,
      pod.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms,
    ],
    [['rack'], [{ matchExpressions: [{ key: 'rack', operator: 'Exists' }] }]],
  ],
  [
    {
      nodeSelector: { a: '1' },
      redisEnterpriseAdditionalPodSpecAttributes: {
        nodeSelector: { a: '2', b: '2' },
        subdomain: 'x',
        securityContext: { runAsUser: 0 },
        resourceClaims: [{ name: 'c', source: { resourceClaimName: 'd' } }],
      },
    },
    ({ pod }) => [pod.nodeSelector, pod.subdomain, pod.securityContext, pod.resourceClaims],
    [
      { a: '1', b: '2' },
      undefined,
      like({ runAsUser: 0, runAsNonRoot: false, fsGroup: 1001 }),
      [{ name: 'c', resourceClaimName: 'd' }],
    ],
  ],
  [
    {
      redisEnterpriseImageSpec: {
        repository: 'example.test:5000/kv',
        versionTag: '9.1',
        digestHash: 'a'.repeat(64),
        imagePullPolicy: 'Never',
      },
    },
    ({ sentinel }) => [sentinel.image, sentinel.imagePullPolicy],
    [`example.test:5000/kv:9.1@sha256:${'a'.repeat(64)}`, 'Never'],
  ],
  [
    { redisEnterpriseImageSpec: { repository: 'redislabs/redis', versionTag: '7.8.4-95' } },
    ({ server }) => server.image,
    'valkey/valkey:9',
  ],
  [
    { redisEnterpriseNodeResources: { limits: { memory: '1Gi' } } },
    ({ server, config, claim }) => [server.resources, config(server), claim.spec.resources.requests.storage],
    [{ limits: { memory: '1Gi' } }, has(`maxmemory ${768 * 2 ** 20}`), '5Gi'],
  ],
  [{ redisEnterpriseTerminationGracePeriodSeconds: 7 }, ({ pod }) => pod.terminationGracePeriodSeconds, 7],
  [
    {
      volumes: [{ name: 'more', emptyDir: {} }],
      redisEnterpriseVolumeMounts: [{ name: 'more', mountPath: '/more' }],
    },
    ({ pod, server }) => [pod.volumes.at(-1), server.volumeMounts.at(-1)],
    [
      { name: 'more', emptyDir: {} },
      { name: 'more', mountPath: '/more' },
    ],
  ],
  [
    { securityContext: { readOnlyRootFilesystemPolicy: { enabled: true } } },
    ({ pod }) => pod.containers.map(({ securityContext }) => securityContext.readOnlyRootFilesystem),
    [true, true],
  ],
  [
    { services: { apiService: { type: 'NodePort' }, servicesAnnotations: { a: 'b' } } },
    ({ all }) => [
      all['Service cache'].spec.type,
      all['Service cache-db'].spec.type,
      all['Service cache-db'].metadata.annotations,
    ],
    ['NodePort', 'ClusterIP', { a: 'b' }],
  ],
  [
    { servicesRiggerSpec: { databaseServiceType: 'load_balancer', serviceNaming: 'redis-port' } },
    ({ all }) =>
      ['cache-db', 'cache-db-headless', 'redis-6379-load-balancer'].map((name) => all[`Service ${name}`]?.spec.type),
    ['ClusterIP', undefined, 'LoadBalancer'],
  ],
  [
    { sideContainersSpec: [{ name: 'side', image: 'busybox' }] },
    ({ pod }) => pod.containers.at(-1),
    { name: 'side', image: 'busybox' },
  ],
  [{ username: 'ops' }, ({ all }) => all['Secret cache'].data, { username: btoa('ops') }],
];

test.each(EFFECTS.map((each) => [Object.keys(each[0]).join(' and '), ...each]))('%s', (_, spec, part, expected) => {
  expect(part(rendered(spec))).toEqual(expected);
});

test('every field has a tested effect, a warning or a refusal, and is in the manual', () => {
  const elsewhere = ['clusterRecovery', 'encryptPkeys', 'podStartingPolicy', 'slaveHA', 'upgradeSpec'];
  const tested = new Set([...EFFECTS.flatMap(([spec]) => Object.keys(spec)), ...elsewhere]);
  const all = Object.keys(clusterSchema().properties.spec.properties);
  const isSilent = (name) => findNoEffectFields({ [name]: 'set' }).length === 0;
  expect(all.filter((name) => !tested.has(name) && isSilent(name))).toEqual(['podSecurityPolicyName']);
  expect([all.length, tested.size]).toEqual([59, 42]);

  const manual = readFileSync(new URL('../../../../docs/guides/redis.md', import.meta.url), 'utf8');
  expect(all.filter((name) => !new RegExp(`\`${name}\\b`).test(manual))).toEqual([]);
});

test('a cluster gets the usual defaults, and one machine only those that fit it', () => {
  const [cluster, machine] = [rendered({}), rendered({}, { oneMachine: true })];
  expect([cluster.apart, cluster.server.resources.requests]).toEqual([[HOST], { cpu: '2', memory: '4Gi' }]);
  expect([machine.apart, machine.server.resources.requests]).toEqual([undefined, { cpu: '50m', memory: '64Mi' }]);
  expect(machine.config(machine.server)).toEqual(has('appendonly yes', 'appendfsync always'));

  const spec = { rackAwarenessNodeLabel: 'rack', redisEnterpriseNodeResources: { requests: { cpu: 8 } } };
  const obeyed = rendered(spec, { oneMachine: true });
  expect([obeyed.apart, obeyed.server.resources]).toEqual([['rack'], { requests: { cpu: '8' } }]);
});

test('neither the size nor the user replaces the Pods', () => {
  expect(rendered({ nodes: 5, username: 'ops' }).set.template).toEqual(rendered({}).set.template);
});

test("the script is valid shell, and contains none of the user's text", () => {
  const text = '$(reboot) "\'\n';
  const { data } = rendered({ username: text, containerTimezone: { timezoneName: text } }).all[
    'ConfigMap cache-script'
  ];
  expect(data).toEqual(rendered({}).all['ConfigMap cache-script'].data);
  expect(spawnSync('sh', ['-n'], { input: data['node.sh'], encoding: 'utf8' })).toMatchObject({
    status: 0,
    stderr: '',
  });
});

test("any text is one word of Valkey's configuration", () => {
  fc.assert(
    fc.property(fc.string({ unit: 'binary' }), (text) => {
      const word = quoteConfigWord(text);
      expect(word).toMatch(/^([^\s"'\\]+|"(\\x[\da-f]{2})*")$/);
      expect(word.startsWith('"') ? Buffer.from(word.replaceAll(/"|\\x/g, ''), 'hex').toString() : word).toBe(text);
    }),
    { seed: 1 },
  );
});

test.each([
  ['2Gi', '4Gi', '10Gi'],
  ['64Mi', '4Gi', '8Gi'],
])('a request of %s and a limit of %s give claims of %s', (request, limit, size) => {
  const redisEnterpriseNodeResources = { requests: { memory: request }, limits: { memory: limit } };
  expect(volumeSizeOf({ redisEnterpriseNodeResources })).toBe(size);
});
