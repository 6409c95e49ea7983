// The same seeded objects go to the local API and to a real kube-apiserver: under quotas and limit ranges, and as autoscalers.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { mustParseQuantity } from '../../src/kube/machinery/quantity.ts';
import { PATCH_TYPES } from '../../src/kube/types/meta.ts';
import { limitRange, namespace, pod, quota, send, startApi } from '../support/api.ts';
import { has } from '../support/prerequisites.ts';
import { randomFor } from '../support/random.ts';
import { eventually } from './support/host.ts';
import { startKubeApiserver } from './support/kube-apiserver.ts';
import { inParallel } from './support/pods.ts';

const ROUNDS = Number(process.env.FUZZ_ROUNDS ?? 40);
const GOLD = 'gold.storageclass.storage.k8s.io';
const AMOUNTS = {
  cpu: ['0', '100m', '250m', '0.5', '1', '2'],
  memory: ['0', '100M', '128Mi', '0.25Gi', '1e9', '2Gi'],
  'ephemeral-storage': ['1Mi', '1Gi'],
};
const POD_LIMITS = {
  pods: '4',
  'count/pods': '5',
  cpu: '2',
  'requests.memory': '1Gi',
  'limits.cpu': '4',
  'limits.memory': '3G',
};
const OTHER_LIMITS = {
  'ephemeral-storage': '2Gi',
  'limits.ephemeral-storage': '1Gi',
  'hugepages-2Mi': '4Mi',
  'requests.hugepages-2Mi': '2Mi',
  'requests.example.com/gpu': '2',
  secrets: '1',
  'count/secrets': '2',
  services: '3',
  'services.nodeports': '2',
  'services.loadbalancers': '1',
  persistentvolumeclaims: '3',
  'requests.storage': '3Gi',
  [`${GOLD}/requests.storage`]: '1Gi',
  [`${GOLD}/persistentvolumeclaims`]: '1',
};
const SCOPES = [
  'Terminating',
  'NotTerminating',
  'BestEffort',
  'NotBestEffort',
  'PriorityClass',
  'CrossNamespacePodAffinity',
  'VolumeAttributesClass',
];
const OPERATORS = ['In', 'NotIn', 'Exists', 'DoesNotExist'];

function generators(seed) {
  const { below, pick } = randomFor(seed, 'quota parity');
  const maybe = (odds, value) => (below(odds) === 0 ? value : undefined);
  const some = (odds, map) => Object.fromEntries(Object.entries(map).filter(() => below(odds) === 0));
  const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
  const amounts = (odds, from, to) =>
    some(
      odds,
      Object.fromEntries(Object.entries(AMOUNTS).map(([name, all]) => [name, pick(all.slice(from, to)) ?? all[1]])),
    );
  const resources = () => ({
    requests: amounts(1 + below(2), 0, 3),
    limits: {
      ...amounts(1 + below(2), 2),
      ...some(8, { 'hugepages-2Mi': '2Mi', 'example.com/gpu': pick(['1', '2']) }),
    },
  });
  const container = (name) => ({ name, image: 'app:1', resources: below(4) > 0 ? resources() : undefined });
  const term = () => ({ topologyKey: 'zone', namespaces: maybe(2, ['other']), namespaceSelector: maybe(3, {}) });
  const requirement = (scopeName) => {
    const operator = scopeName.endsWith('Class') ? pick(OPERATORS) : 'Exists';
    return { scopeName, operator, values: operator.endsWith('In') ? [pick(['high', 'low'])] : undefined };
  };
  const reference = () => ({
    apiVersion: pick(['apps/v1', 'apps/v1', 'apps/v1', 'v1', 'a/b/c', undefined]),
    kind: pick(['Deployment', 'ReplicationController']),
    name: maybe(12, 'a/b') ?? 'web',
  });
  const target = (amount) => ({
    type: maybe(12, pick(['Other', undefined])) ?? pick(['Utilization', 'Value', 'AverageValue']),
    ...(below(8) > 0 && amount),
    ...some(10, { averageUtilization: pick([0, 50]), value: pick(['0', '5']), averageValue: pick(['-1', '1.5']) }),
  });
  const metric = () => {
    const named = { name: maybe(10, pick(['', 'a%b'])) ?? 'load', selector: maybe(3, { matchLabels: { a: 'b' } }) };
    return pick([
      { type: 'Resource', resource: { name: maybe(10, '') ?? 'cpu', target: target({ averageUtilization: 60 }) } },
      {
        type: 'ContainerResource',
        containerResource: {
          name: pick(['cpu', 'memory', 'cpus']),
          container: maybe(6, pick(['', 'A'])) ?? 'main',
          target: target({ averageValue: '1Gi' }),
        },
      },
      { type: 'Pods', pods: { metric: named, target: target({ averageValue: '10' }) } },
      { type: 'Object', object: { describedObject: reference(), metric: named, target: target({ value: '10' }) } },
      {
        type: pick(['Object', 'Other', 'External']),
        external: { metric: { name: 'load' }, target: { type: 'Value', value: '1' } },
      },
      { type: 'External', external: { metric: named, target: target({ value: '2k' }) } },
    ]);
  };
  const rules = () => ({
    stabilizationWindowSeconds: pick([undefined, undefined, 0, 60, 3600, 3601]),
    selectPolicy: pick([undefined, undefined, 'Min', 'Max', 'Disabled', 'Any']),
    policies: maybe(2, [
      {
        type: maybe(8, 'Nodes') ?? pick(['Pods', 'Percent']),
        value: below(8),
        periodSeconds: pick([0, 15, 60, 1800, 1801]),
      },
    ]),
  });

  return {
    below,
    pick,
    quota() {
      const scope = maybe(2, pick(SCOPES));
      if (!scope) return quota('a', { ...some(4, POD_LIMITS), ...some(2, OTHER_LIMITS), 'count/secrets': '2' });
      let hard = { ...some(3, POD_LIMITS), pods: '2' };
      if (scope === 'BestEffort') hard = { pods: '1' };
      if (scope === 'VolumeAttributesClass') hard = { persistentvolumeclaims: '1' };
      return quota(
        'a',
        hard,
        pick([{ scopes: [scope] }, { scopeSelector: { matchExpressions: [requirement(scope)] } }]),
      );
    },
    oddQuota: () =>
      quota(
        'odd',
        some(8, {
          ...POD_LIMITS,
          storage: '1',
          secrets: '1500m',
          cpus: '1',
          memory: '-1',
          'a.b/c': '0.5',
          'hugepages-1Gi': '1Gi',
        }),
        {
          scopes: times(below(3), () => pick([...SCOPES, 'Other'])),
          scopeSelector: maybe(2, {
            matchExpressions: times(below(3), () => ({
              scopeName: pick([...SCOPES, 'Other']),
              operator: pick([...OPERATORS, 'Gt']),
              values: maybe(2, ['a']),
            })),
          }),
        },
      ),
    limitRange: () =>
      limitRange(
        'a',
        ...[
          maybe(2, {
            type: 'Container',
            min: amounts(5, 1, 2),
            defaultRequest: amounts(2, 1, 3),
            default: amounts(2, 3, 4),
            max: amounts(4, 4),
            maxLimitRequestRatio: maybe(4, { cpu: '2.5' }),
          }),
          maybe(4, {
            type: 'Pod',
            min: amounts(4, 2, 3),
            max: amounts(4, 4),
            maxLimitRequestRatio: maybe(4, { memory: '3' }),
          }),
          maybe(3, { type: 'PersistentVolumeClaim', min: { storage: '1Mi' }, max: { storage: '1Gi' } }),
        ].filter(Boolean),
      ),
    pods: (name) =>
      pod(name, {
        containers: times(1 + below(2), (index) => container(`main${index}`)),
        initContainers: times(below(3), (index) => ({
          ...container(`init${index}`),
          restartPolicy: maybe(2, 'Always'),
        })),
        resources: maybe(8, { requests: { cpu: '1500m' }, limits: { cpu: '3', memory: '2Gi' } }),
        activeDeadlineSeconds: maybe(2, 60),
        priorityClassName: maybe(2, pick(['high', 'low'])),
        runtimeClassName: maybe(5, 'heavy'),
        affinity: maybe(2, {
          podAntiAffinity: pick([
            { requiredDuringSchedulingIgnoredDuringExecution: [term()] },
            { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, podAffinityTerm: term() }] },
          ]),
        }),
      }),
    secrets: (name) => ({ metadata: { name } }),
    services(name) {
      const type = pick(['ClusterIP', 'NodePort', 'LoadBalancer']);
      const ports = times(1 + below(2), (index) => ({ name: `p${index}`, port: 80 + index }));
      return {
        metadata: { name },
        spec: { type, ports, allocateLoadBalancerNodePorts: type === 'LoadBalancer' ? maybe(2, false) : undefined },
      };
    },
    persistentvolumeclaims: (name) => ({
      metadata: { name },
      spec: {
        accessModes: ['ReadWriteOnce'],
        resources: { requests: { storage: pick(['1500m', '500M', '1Gi', '1.5Gi']) } },
        storageClassName: maybe(2, 'gold'),
        volumeAttributesClassName: maybe(2, pick(['high', 'low'])),
      },
    }),
    autoscaler: (version) => ({
      metadata: { name: 'a' },
      spec: {
        scaleTargetRef: reference(),
        minReplicas: pick([undefined, undefined, 1, 2, 2, 0]),
        maxReplicas: pick([5, 5, 5, 5, 1, 0]),
        ...(version === 'v1'
          ? { targetCPUUtilizationPercentage: pick([undefined, 50, 200, 0]) }
          : {
              metrics: times(below(3), metric),
              behavior: maybe(2, { scaleUp: maybe(2, rules()), scaleDown: maybe(2, rules()) }),
            }),
      },
    }),
  };
}

/** In Kubernetes, the notation of a sum such as 1G + 1Gi depends on the order of its terms. */
const byValue = (amount) => String(mustParseQuantity(amount).nanos);

/** Kubernetes lists a range's violations in a random order. The text of a 422 is lxpod's own. */
function outcome({ code, body }) {
  if (body.message?.includes('exceeded quota'))
    return { code, message: body.message.replace(/(?<=used: \S+=)\w+/g, byValue) };
  if (code === 403) return { code, message: body.message.split(/: \[|\]$|, (?=m..imum |\S+ max limit)/).sort() };
  if (code === 422) return { code, fields: [...new Set(body.details.causes.map(({ field }) => field))].sort() };
  const { metadata, spec: { containers = [], initContainers = [] } = {} } = body;
  const sizes = [...containers, ...initContainers].map(({ resources }) => resources);
  return { code, sizes, note: metadata.annotations?.['kubernetes.io/limit-ranger'] };
}

describe.runIf(has('Kubernetes'))('lxpod and kube-apiserver', () => {
  let ours, theirs;
  const at = (name, plural) => `/api/v1/namespaces/${name}/${plural}`;
  const ask = ({ client }, method, path, body) =>
    send(client.transport, { method, path, body, type: method === 'PATCH' ? PATCH_TYPES.strategic : undefined });
  const askBoth = async (method, path, body, shown = outcome) => {
    const answers = await Promise.all([ours, theirs].map((server) => ask(server, method, path, body)));
    expect(shown(answers[0]), `${path} ${JSON.stringify(body)}\n${answers[0].text}\n${answers[1].text}`).toEqual(
      shown(answers[1]),
    );
    return answers[0];
  };
  /** This kube-apiserver has no controller to give a quota its first status. */
  const createQuota = async (name, object) => {
    expect((await askBoth('POST', at(name, 'resourcequotas'), object)).code).toBe(201);
    const { hard } = object.spec;
    const used = Object.fromEntries(Object.keys(hard).map((key) => [key, '0']));
    await ask(theirs, 'PATCH', at(name, 'resourcequotas/a/status'), { status: { hard, used } });
  };

  beforeAll(async () => {
    [ours, theirs] = await Promise.all([startApi({ isBare: false }), startKubeApiserver()]);
    for (const name of ['high', 'low'])
      await askBoth('POST', '/apis/scheduling.k8s.io/v1/priorityclasses', { metadata: { name }, value: 1 });
    const overhead = { podFixed: { cpu: '50m', memory: '10Mi' } };
    await askBoth('POST', '/apis/node.k8s.io/v1/runtimeclasses', {
      metadata: { name: 'heavy' },
      handler: 'heavy',
      overhead,
    });
  });
  afterAll(() => Promise.all([ours.close(), theirs.close()]));

  test('admit the same objects, with the same defaults, refusals and usage', async () => {
    const rounds = Array.from({ length: ROUNDS }, (_, seed) => ({ name: `n${seed}`, make: generators(seed) }));
    for (const { name, make } of rounds) {
      await askBoth('POST', '/api/v1/namespaces', namespace(name));
      await askBoth('POST', at(name, 'limitranges'), make.limitRange());
      await createQuota(name, make.quota());
    }
    // kube-apiserver admits from caches. They have all of the above once they have these.
    await askBoth('POST', at('default', 'limitranges'), limitRange('a', { type: 'Container', default: { cpu: '1' } }));
    await createQuota('default', quota('a', { cpu: '0' }));
    await eventually(async () =>
      expect((await ask(theirs, 'POST', at('default', 'pods?dryRun=All'), pod('a'))).text).toContain('exceeded'),
    );

    const seen = new Set();
    const play = async ({ name, make }) => {
      for (let step = 0; step < 14; step++) {
        const plural = make.pick(['pods', 'pods', 'pods', 'pods', 'secrets', 'services', 'persistentvolumeclaims']);
        const path = at(name, `${plural}/o${step}`);
        const { code, body } = await askBoth('POST', at(name, plural), make[plural](`o${step}`));
        seen.add(body.message?.match(/exceeded quota|must specify|minimum|maximum|ratio/)?.[0] ?? code);
        // Only growth is tried, as it is the controller that lowers the usage in Kubernetes.
        if (code !== 201 || make.below(2) > 0) continue;
        if (body.spec?.type === 'ClusterIP') await askBoth('PATCH', path, { spec: { type: 'NodePort' } });
        const larger = { name: 'main0', resources: { limits: { cpu: '2' } } };
        if (body.spec?.containers?.[0].resources.limits?.cpu && !body.spec.resources)
          await askBoth('PATCH', `${path}/resize`, { spec: { containers: [larger] } });
      }
      await askBoth('GET', at(name, 'resourcequotas/a'), undefined, ({ body: { status } }) => [
        status.hard,
        Object.entries(status.used)
          .map(([key, amount]) => `${key}=${byValue(amount)}`)
          .sort(),
      ]);
    };
    await inParallel(rounds, 8, play);
    expect([...seen]).toEqual(
      expect.arrayContaining([201, 'exceeded quota', 'must specify', 'minimum', 'maximum', 'ratio']),
    );
  });

  test('find the same faults in a quota', async () => {
    const make = generators('odd');
    for (let round = 0; round < 3 * ROUNDS; round++)
      await askBoth('POST', at('kube-public', 'resourcequotas?dryRun=All'), make.oddQuota());
  });

  test.for(['v1', 'v2'])('give an autoscaler of %s the same defaults, or find the same faults', async (version) => {
    const make = generators(version);
    const path = `/apis/autoscaling/${version}/namespaces/kube-public/horizontalpodautoscalers?dryRun=All`;
    const shown = (answer) => (answer.code === 201 ? answer.body.spec : outcome(answer));
    for (let round = 0; round < (version === 'v1' ? 1 : 5) * ROUNDS; round++)
      await askBoth('POST', path, make.autoscaler(version), shown);
  });
});
