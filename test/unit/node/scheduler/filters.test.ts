import { describe, expect, test } from 'vitest';
import { checkAdmission, checkResize } from '../../../../src/node/kubelet/admission.ts';
import { checkSchedulable } from '../../../../src/node/scheduler/filters.ts';
import { NODE, podOf } from '../kubelet/pods.ts';

const labels = { ...NODE.labels, disk: 'ssd', cores: '2' };
const nodeInfoOf = (changes) => ({ ...NODE, labels, pods: [], namespaceLabels: (team) => ({ team }), ...changes });
const why = (spec, site, metadata) =>
  checkSchedulable(podOf(spec, metadata), nodeInfoOf(site))?.message.replace('0/1 nodes are available: ', '');
const asking = (requests, more) => ({ resources: { requests }, ...more });
const NO_MATCH = "1 node(s) didn't match Pod's node affinity/selector.";

describe('requests', () => {
  const pods = [podOf({ containers: [asking({ cpu: '500m' })] })];
  const [sidecar, init] = [
    asking({ cpu: '600m' }, { name: 's', restartPolicy: 'Always' }),
    asking({ cpu: '1' }, { name: 'i' }),
  ];
  test.each([
    [{ containers: [asking({ cpu: '1500m' })] }, undefined],
    [{ containers: [asking({ cpu: '1501m', memory: '5Gi' })] }, '1 Insufficient cpu, 1 Insufficient memory.'],
    [{ containers: [asking({ cpu: '1500m' })], overhead: { cpu: '1m' } }, '1 Insufficient cpu.'],
    [{ resources: { requests: { cpu: '2' } } }, '1 Insufficient cpu.'],
    [{ initContainers: [init, sidecar] }, undefined],
    [{ initContainers: [sidecar, init] }, '1 Insufficient cpu.'],
    [{ containers: [asking({ 'example.com/gpu': '1' })] }, '1 Insufficient example.com/gpu.'],
  ])('of %j, beside half a core', (spec, expected) => expect(why(spec, { pods })).toBe(expected));

  test('count the Pod itself', () => expect(why({}, { pods, capacity: { pods: 1 } })).toBe('1 Too many pods.'));

  test('never admit a Pod for another system', () => {
    const reasons = ['linux', 'windows'].map((name) => checkAdmission(podOf({ os: { name } }), nodeInfoOf())?.reason);
    expect(reasons).toEqual([undefined, 'PodOSNotSupported']);
  });

  test("fail a Pod that names the node, and defer or refuse a resize, in kubelet's words", () => {
    const [big, huge] = ['2', '3'].map((cpu) => podOf({ containers: [asking({ cpu })] }));
    const message = "Node didn't have enough resource: cpu, requested: 2000, used: 500, capacity: 2000";
    expect(checkAdmission(big, nodeInfoOf({ pods }))).toEqual({ reason: 'OutOfcpu', message });
    expect(checkResize(big, nodeInfoOf({ pods }))).toEqual({ reason: 'Deferred', message });
    expect(checkResize(huge, nodeInfoOf()).reason).toBe('Infeasible');
    expect(checkResize(big, nodeInfoOf())).toBeUndefined();
  });
});

const rule = (key, operator, ...values) => ({ key, operator, values });
const nodeAffinity = (...nodeSelectorTerms) => ({
  affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
});
test.each([
  [{ nodeSelector: { disk: 'ssd' } }, undefined],
  [{ nodeSelector: { disk: 'hdd' } }, NO_MATCH],
  [
    nodeAffinity({ matchExpressions: [rule('disk', 'In', 'hdd')] }, { matchExpressions: [rule('cores', 'Gt', '1')] }),
    undefined,
  ],
  [nodeAffinity({ matchExpressions: [rule('disk', 'Exists'), rule('cores', 'Lt', '2')] }), NO_MATCH],
  [nodeAffinity({ matchFields: [rule('metadata.name', 'In', 'box')] }), undefined],
  [nodeAffinity({ matchFields: [rule('metadata.name', 'NotIn', 'box')] }), NO_MATCH],
  [nodeAffinity({}), NO_MATCH],
  [{ schedulingGates: [{ name: 'wait' }] }, 'Scheduling is blocked due to non-empty scheduling gates'],
])('%j', (spec, expected) => expect(why(spec)).toBe(expected));

test.each([
  [{ key: 'gpu', value: 'yes' }, true],
  [{ key: 'gpu', value: 'no' }, false],
  [{ key: 'cpu', operator: 'Exists' }, false],
  [{ operator: 'Exists' }, true],
  [{ operator: 'Exists', effect: 'NoExecute' }, false],
])('the toleration %j', (toleration, fits) => {
  const taints = [
    { key: 'gpu', value: 'yes', effect: 'NoSchedule' },
    { key: 'soft', effect: 'PreferNoSchedule' },
  ];
  expect(why({ tolerations: [toleration] }, { taints })).toBe(
    fits ? undefined : '1 node(s) had untolerated taint {gpu: yes}.',
  );
});

test('a cordon keeps new Pods away', () =>
  expect(why({}, { unschedulable: true })).toBe('1 node(s) were unschedulable.'));

test.each([
  [{ hostPort: 80 }, false],
  [{ hostPort: 80, hostIP: '192.0.2.2' }, false],
  [{ hostPort: 80, hostIP: '127.0.0.1' }, true],
  [{ hostPort: 80, protocol: 'UDP' }, true],
  [{ containerPort: 80 }, true],
])('the port %j, beside 192.0.2.2:80', (port, fits) => {
  const pods = [podOf({ containers: [{ ports: [{ hostPort: 80, hostIP: '192.0.2.2' }] }] })];
  const expected = fits ? undefined : "1 node(s) didn't have free ports for the requested pod ports.";
  expect(why({ containers: [{ ports: [port] }] }, { pods })).toBe(expected);
});

describe('other Pods', () => {
  const affinity = (side, term) => ({
    affinity: {
      [side]: {
        requiredDuringSchedulingIgnoredDuringExecution: [
          { labelSelector: { matchLabels: { app: 'db' } }, topologyKey: 'kubernetes.io/hostname', ...term },
        ],
      },
    },
  });
  const db = (namespace) => podOf({}, { namespace, labels: { app: 'db', version: '1' } });

  test.each([
    [{}, 'shop', true],
    [{}, 'other', false],
    [{ namespaces: ['other'] }, 'other', true],
    [{ namespaceSelector: { matchLabels: { team: 'other' } } }, 'other', true],
    [{ namespaceSelector: { matchLabels: { team: 'other' } } }, 'shop', false],
    [{ topologyKey: 'zone' }, 'shop', false],
    [{ labelSelector: { matchExpressions: [rule('app', 'NotIn', 'db', 'web')] } }, 'shop', false],
    [{ matchLabelKeys: ['version'] }, 'shop', false],
    [{ mismatchLabelKeys: ['version'] }, 'shop', true],
  ])('with the term %j, one in %s counts: %s', (term, namespace, counts) => {
    const ask = (side) =>
      why(affinity(side, term), { pods: [db(namespace)] }, { labels: { app: 'web', version: '2' } });
    expect(ask('podAffinity')).toBe(counts ? undefined : "1 node(s) didn't match pod affinity rules.");
    expect(ask('podAntiAffinity')).toBe(counts ? "1 node(s) didn't match pod anti-affinity rules." : undefined);
  });

  test('are not needed by the first of a group', () => {
    expect(why(affinity('podAffinity'), {}, { labels: { app: 'db' } })).toBeUndefined();
  });

  test('keep a Pod away by their own rules', () => {
    const message = why({}, { pods: [podOf(affinity('podAntiAffinity'))] }, { labels: { app: 'db' } });
    expect(message).toBe("1 node(s) didn't satisfy existing pods anti-affinity rules.");
  });
});
