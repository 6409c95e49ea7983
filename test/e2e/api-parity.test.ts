// The same requests go to the local API and to a real kube-apiserver, and the same commands to lxpod and to kubectl.
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { PODS } from '../../src/kube/types/core.ts';
import { PATCH_TYPES, TABLE_MEDIA_TYPE } from '../../src/kube/types/meta.ts';
import { configMap, namespace, pod, send, startApi } from '../support/api.ts';
import { command } from '../support/command.ts';
import { has } from '../support/prerequisites.ts';
import { ENGINE } from './support/host.ts';
import { startKubeApiserver } from './support/kube-apiserver.ts';

const C = '/api/v1/namespaces/default/configmaps';
const P = '/api/v1/namespaces/default/pods';
const CONTROLLERS = '/api/v1/namespaces/default/replicationcontrollers';
const named = (name, metadata) => ({ metadata: { name, ...metadata } });
const merge = (path, body) => ['PATCH', path, body, PATCH_TYPES.merge];
const strategic = (path, body) => ['PATCH', path, body, PATCH_TYPES.strategic];
const json = (path, ...operations) => ['PATCH', path, operations, PATCH_TYPES.json];
/** The two servers may word this error differently, but must agree on its code, its reason and the fields it names. */
const inOtherWords = (request) => Object.assign(request, { inOtherWords: true });
const two = ['a', 'b'].map((name) => ({ name, image: 'x:1', resources: { requests: { cpu: '100m' } } }));
const account = { serviceAccountName: 'default' };

const workload = {
  selector: { matchLabels: { a: 'b' } },
  template: { metadata: { labels: { a: 'b' } }, spec: pod().spec },
};

const SCENARIOS = {
  'paths and verbs': [
    ['GET', '/api/v1/nope'],
    ['GET', '/apis/apps'],
    ['GET', `${C}/missing`],
    ['GET', '/apis/apps/v1/namespaces/default/deployments/missing'],
    ['GET', '/api/v1/configmaps/a'],
    ['POST', '/api/v1/configmaps', named('b')],
    ['DELETE', '/api/v1/namespaces'],
    ['GET', `${C}?fieldSelector=a=b`],
    ['GET', `${P}?fieldSelector=a=b`],
    ...['fieldSelector=a', 'labelSelector=a%20b', 'limit=x', 'continue=x', 'resourceVersion=x'].map((query) =>
      inOtherWords(['GET', `${C}?${query}`]),
    ),
  ],
  creation: [
    ['POST', C, { ...named('a'), data: { x: '1' }, foo: 1 }],
    ['POST', C, named('a')],
    ['POST', C, { metadata: {} }],
    inOtherWords(['POST', C, named('B_', { labels: { 'a b': 'c' } })]),
    ['POST', C, named('b', { namespace: 'other' })],
    ['POST', `${C}?fieldValidation=Strict`, { ...named('b'), foo: 1, bar: 2 }],
    ['POST', `${C}?fieldValidation=Ignore&dryRun=All`, { ...named('b'), foo: 1 }],
    ['POST', `${C}?fieldValidation=x`, named('b')],
    inOtherWords(['POST', `${C}?dryRun=x`, named('b')]),
    inOtherWords(['POST', C, { ...named('b'), data: { x: 1 } }]),
    inOtherWords(['POST', C, { ...named('b'), apiVersion: 'v1', kind: 'Secret' }]),
    inOtherWords(['POST', C, '{"meta']),
    inOtherWords(['POST', C, 'x', 'text/plain']),
    ['POST', '/api/v1/namespaces/nowhere/configmaps', named('b')],
    ['GET', `${C}/b`],
    ['POST', '/api/v1/namespaces/default/secrets', { ...named('s'), stringData: { a: 'é' } }],
  ],
  'updates and patches': [
    ['POST', C, { ...named('u'), data: { x: '1' } }],
    ['PUT', `${C}/u`, named('u', { resourceVersion: '1' })],
    inOtherWords(['PUT', `${C}/u`, named('u', { uid: '1' })]),
    ['PUT', `${C}/u`, named('other')],
    ['PUT', `${C}/missing`, named('missing')],
    ['PUT', `${C}/u`, { ...named('u'), data: { x: '2', y: '3' } }],
    ['PUT', `${C}/u?dryRun=All`, named('u')],
    merge(`${C}/u`, { data: { y: null, z: '4' } }),
    json(`${C}/u`, { op: 'test', path: '/data/x', value: '2' }, { op: 'move', from: '/data/z', path: '/data/w' }),
    inOtherWords(merge(`${C}/u`, { data: { a: 1 } })),
    inOtherWords(merge(`${C}/u?fieldValidation=Strict`, { foo: 1 })),
    inOtherWords(merge(`${C}/u`, { metadata: { deletionTimestamp: '2020-01-01T00:00:00Z' } })),
    merge(`${C}/u`, { metadata: { creationTimestamp: '2020-01-01T00:00:00Z', generation: 7 } }),
    inOtherWords(['PATCH', `${C}/u`, {}, PATCH_TYPES.json]),
    inOtherWords(['PATCH', `${C}/u`, {}]),
    merge(`${C}/u`, { immutable: true }),
    merge(`${C}/u`, { immutable: false, data: { y: '1' } }),
  ],
  'JSON patches that the RFC refuses': [
    ['POST', C, { ...named('j', { finalizers: ['a.example/a', 'a.example/b'] }), data: { x: '1' } }],
    json(`${C}/j`, { op: 'replace', path: '/data/y', value: '2' }),
    json(
      `${C}/j`,
      { op: 'test', path: '/metadata/labels', value: null },
      { op: 'replace', path: '/metadata/labels', value: { a: 'b' } },
    ),
    json(`${C}/j`, { op: 'replace', path: '/metadata/labels' }),
    json(`${C}/j`, { op: 'add', path: '/metadata/finalizers/-1', value: 'a.example/c' }),
    json(`${C}/j`, { op: 'replace', path: '/metadata/finalizers/-2', value: 'a.example/d' }),
    json(`${C}/j`, { op: 'move', from: '/metadata/finalizers/-3', path: '/metadata/finalizers/-2' }),
    json(`${C}/j`, { op: 'remove', path: '/metadata/finalizers/-1' }),
  ],
  deletion: [
    ['POST', C, named('d')],
    ['DELETE', `${C}/d`, { preconditions: { uid: '1' } }],
    inOtherWords(['DELETE', `${C}/d`, { preconditions: { resourceVersion: '1' } }]),
    inOtherWords(['DELETE', `${C}/d`, { propagationPolicy: 'x' }]),
    ['DELETE', `${C}/d?dryRun=All`],
    ['DELETE', `${C}/d`],
    ['DELETE', `${C}/d`],
    ['POST', C, named('f', { finalizers: ['a.example/c'] })],
    ['DELETE', `${C}/f`],
    ['POST', C, named('f')],
    inOtherWords(merge(`${C}/f`, { metadata: { finalizers: ['a.example/c', 'a.example/d'] } })),
    merge(`${C}/f`, { metadata: { finalizers: null } }),
    ['GET', `${C}/f`],
    ['POST', C, named('g', { labels: { gone: 'soon' } })],
    ['DELETE', `${C}?labelSelector=gone`],
    ['GET', `${C}?labelSelector=gone`],
    ['POST', C, named('h')],
    ['DELETE', `${C}/h`, { propagationPolicy: 'Foreground' }],
    ...[undefined, { propagationPolicy: 'Background' }].flatMap((options, index) => [
      ['POST', CONTROLLERS, { ...named(`r${index}`), spec: { template: workload.template } }],
      ['DELETE', `${CONTROLLERS}/r${index}`, options],
    ]),
  ],
  namespaces: [
    ['POST', '/api/v1/namespaces', named('n', { finalizers: ['a.example/c'] })],
    merge('/api/v1/namespaces/n', { spec: { finalizers: null }, metadata: { labels: null } }),
    ['DELETE', '/api/v1/namespaces/n'],
    ['POST', '/api/v1/namespaces/n/configmaps', named('b')],
    ['DELETE', '/api/v1/namespaces/default'],
  ],
  'metadata in writes to status': Object.entries({
    '/api/v1/namespaces': {},
    [P]: { spec: { ...pod().spec, ...account } },
    '/apis/apps/v1/namespaces/default/deployments': { spec: workload },
    '/apis/apps/v1/namespaces/default/replicasets': { spec: workload },
    '/apis/policy/v1/namespaces/default/poddisruptionbudgets': { spec: {} },
  }).flatMap(([path, body]) => [
    ['POST', path, { ...named('meta', { labels: { old: '' }, annotations: { old: '' } }), ...body }],
    merge(`${path}/meta/status`, {
      metadata: {
        labels: { old: null, new: '' },
        annotations: { old: null, new: '' },
        finalizers: ['a.example/c'],
        ownerReferences: [{ apiVersion: 'a.example/v1', kind: 'Owner', name: 'a', uid: '1' }],
      },
    }),
    inOtherWords(merge(`${path}/meta/status`, { metadata: { annotations: { 'a b': '' } } })),
  ]),
  pods: [
    ['POST', P, { ...pod('p', { ...account, containers: two }), status: { phase: 'Running' } }],
    ['POST', P, pod('gated', { ...account, schedulingGates: [{ name: 'a' }] })],
    ['POST', `${P}/gated/binding`, { ...named('gated'), target: { name: 'n' } }],
    ['DELETE', `${P}/gated`],
    ['GET', `${P}/p/log`],
    ['GET', `${P}/p/log?container=a`],
    ['GET', `${P}/p/log?container=z`],
    ['GET', `${P}/p/log?container=a&tailLines=-1&limitBytes=0`],
    ['POST', `${P}/p/exec?container=a&stdout=1&command=x`],
    inOtherWords(strategic(`${P}/p`, { spec: { restartPolicy: 'Never' } })),
    inOtherWords(strategic(`${P}/p`, { spec: { nodeName: 'n' } })),
    strategic(`${P}/p`, { spec: { containers: [{ name: 'z', image: 'x' }] } }),
    strategic(`${P}/p`, { spec: { containers: [{ name: 'b', image: 'y:2' }] }, status: { phase: 'Failed' } }),
    strategic(`${P}/p/status`, { spec: { restartPolicy: 'Never' }, status: { phase: 'Running' } }),
    strategic(`${P}/p/resize`, {
      spec: { containers: [{ name: 'a', image: 'z', resources: { requests: { cpu: '0.2' } } }] },
    }),
    strategic(`${P}/p/ephemeralcontainers`, { spec: { ephemeralContainers: [{ name: 'e', image: 'x' }] } }),
    inOtherWords(strategic(`${P}/p/ephemeralcontainers`, { spec: { ephemeralContainers: null } })),
    ['POST', `${P}/p/binding`, { ...named('p'), target: { name: 'n' } }],
    ['POST', `${P}/p/binding`, { ...named('p'), target: { name: 'n' } }],
    ['GET', `${P}?fieldSelector=spec.nodeName=n,status.phase!=Pending,spec.hostNetwork=false`],
    ['DELETE', `${P}/p`],
    ['DELETE', `${P}/p?gracePeriodSeconds=60`],
    ['DELETE', `${P}/p`, { gracePeriodSeconds: 5 }],
    ['DELETE', `${P}/p`, { gracePeriodSeconds: 0 }],
    ['GET', `${P}/p`],
  ],
};

/** Removes from a response the values that differ between any two servers. */
function comparable({ code, headers, body }, { inOtherWords: loosely } = {}) {
  if (loosely)
    return { code, reason: body.reason, fields: [...new Set(body.details?.causes?.map(({ field }) => field))] };
  const text = JSON.stringify(body, (key, value) => {
    if (value === null || key === 'managedFields' || key === 'description') return undefined;
    if (key === 'items') return value.map(({ apiVersion: _version, kind: _kind, ...item }) => item);
    return key === 'resourceVersion' ? 'N' : value;
  });
  const masked = text
    .replace(/[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/g, 'UID')
    .replace(/\d{4}-\d\d-\d\dT[\d:]{8}Z/g, 'TIME');
  return { code, warning: headers.warning, body: JSON.parse(masked) };
}

// Nothing here touches an engine, so one of the two hosts is enough.
describe.runIf(has('Kubernetes') && ENGINE === 'incus')('beside Kubernetes', () => {
  let local, real;
  beforeAll(async () => ([local, real] = await Promise.all([startApi(), startKubeApiserver()])));
  afterAll(() => Promise.all([local?.close(), real?.close()]));
  const both = (work) => Promise.all([local, real].map(({ client }) => work(client)));

  test.for(Object.keys(SCENARIOS))('the API answers alike: %s', async (name) => {
    for (const request of SCENARIOS[name]) {
      const [method, path, body, type] = request;
      const [ours, theirs] = await both(({ transport }) => send(transport, { method, path, body, type }));
      expect.soft(comparable(ours, request), JSON.stringify(request)).toEqual(comparable(theirs, request));
    }
  });

  test('strategic merge patches give the same lists, in the same order', async () => {
    const keys = fc.shuffledSubarray(['a', 'b', 'c', 'd', 'e']);
    const path = '/api/v1/namespaces/default/podtemplates/merged';
    const template = (env, more) => ({
      template: { spec: { containers: [{ name: 'main', image: 'x:1', env, ...more }] } },
    });
    await both((client) =>
      client.json({ method: 'POST', path: path.slice(0, -7), body: { ...named('merged'), ...template([]) } }),
    );
    const property = fc.asyncProperty(keys, keys, keys, fc.boolean(), async (stored, set, deleted, ordered) => {
      const gone = deleted.filter((name) => !set.includes(name));
      const changes = [
        ...set.map((name) => ({ name, value: 'new' })),
        ...gone.map((name) => ({ name, $patch: 'delete' })),
      ];
      const order = ordered && set.length > 0 && { '$setElementOrder/env': set.map((name) => ({ name })) };
      const [ours, theirs] = await both(async (client) => {
        await client.json({
          method: 'PUT',
          path,
          body: { ...named('merged'), ...template(stored.map((name) => ({ name }))) },
        });
        return client.json({
          method: 'PATCH',
          path,
          contentType: PATCH_TYPES.strategic,
          body: template(changes, order),
        });
      });
      const [ourList, theirList] = [ours, theirs].map((merged) => merged.template.spec.containers[0].env ?? []);
      // Where a patch both deletes and orders, Kubernetes puts a new item into the gap of the list that it orders by.
      if (order && gone.length > 0) expect(new Set(ourList)).toEqual(new Set(theirList));
      else expect(ourList).toEqual(theirList);
    });
    await fc.assert(property, { seed: 1, numRuns: 150 });
  });

  test("a Pod's row is the same for any status", async () => {
    const ended = { finishedAt: '2020-01-01T00:00:00Z' };
    const state = fc.constantFrom(
      { running: {} },
      ...['PodInitializing', 'CrashLoopBackOff'].map((reason) => ({ waiting: { reason } })),
      { terminated: { ...ended, exitCode: 0, reason: 'Completed' } },
      { terminated: { ...ended, exitCode: 1, reason: 'Error' } },
      { terminated: { ...ended, exitCode: 137, signal: 9 } },
    );
    const container = (name) =>
      fc.tuple(state, fc.boolean(), fc.nat(2)).map(([now, ready, restartCount]) => ({
        name,
        image: 'x',
        imageID: '',
        state: now,
        started: 'running' in now,
        ready: ready && 'running' in now,
        restartCount,
        lastState: restartCount > 0 ? { terminated: { ...ended, exitCode: 1 } } : {},
      }));
    const condition = (type) => fc.constantFrom({ type, status: 'True' }, { type, status: 'False' });
    const status = fc.record({
      phase: fc.constantFrom('Pending', 'Running'),
      conditions: fc.tuple(condition('Initialized'), condition('Ready'), condition('a.example/gate')),
      initContainerStatuses: fc.tuple(container('init'), container('sidecar')),
      containerStatuses: fc.tuple(container('a'), container('b')),
    });
    // Only a Pod that is initialized has started its containers, and only one that has them all running is ready.
    const isPossible = ({ conditions: [initialized], initContainerStatuses: [init, sidecar], containerStatuses }) =>
      initialized.status === 'True'
        ? init.state.terminated?.exitCode === 0
        : containerStatuses.every(({ state: now }) => now.waiting) &&
          (init.state.terminated?.exitCode === 0 || (sidecar.state.waiting && sidecar.restartCount === 0));
    const initContainers = [
      { name: 'init', image: 'x' },
      { name: 'sidecar', image: 'x', restartPolicy: 'Always' },
    ];
    const spec = { containers: two, initContainers, readinessGates: [{ conditionType: 'a.example/gate' }] };
    await both((client) => client.resource(PODS, 'default').create(pod('row', spec)));
    const property = fc.asyncProperty(status.filter(isPossible), async (now) => {
      const [ours, theirs] = await both(async (client) => {
        await client.resource(PODS, 'default').patch('row', { status: now }, { subresource: 'status' });
        const { columnDefinitions, rows } = await client.json({ path: `${P}/row`, accept: TABLE_MEDIA_TYPE });
        return columnDefinitions.map(({ name, priority }, at) => [name, priority, name === 'Age' || rows[0].cells[at]]);
      });
      expect(ours).toEqual(theirs);
    });
    await fc.assert(property, { seed: 1, numRuns: 200 });
  });

  test('the commands print what kubectl prints', async () => {
    const apis = await Promise.all([startApi(), startApi()]);
    const server = createServer((socket) => apis[1].accept(socket));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const kubectl = (args) =>
      new Promise((resolve) => {
        const flags = [`--server=http://127.0.0.1:${server.address().port}`, `--cache-dir=${apis[1].root}/cache`];
        const options = { cwd: apis[1].root, env: { ...process.env, KUBECONFIG: '/dev/null' } };
        execFile('kubectl', [...flags, ...args], options, (error, stdout) =>
          resolve({ status: error?.code ?? 0, stdout }),
        );
      });
    const data = { plain: 'text', yes: 'no', octal: '0644', empty: '', lines: 'a\n b\n', time: '22:22' };
    const others = [configMap('settings', data), configMap('far', { a: 'b' }, { namespace: 'other' })];
    const files = {
      'first.json': [
        namespace('other'),
        pod('web', {}, { labels: { app: 'web', 'a.example/tier': 'front' } }),
        pod('db10', { containers: two }),
        pod('db9'),
        ...others,
      ],
      'second.json': [
        pod('web', {}, { labels: { app: 'shop' } }),
        configMap('settings', { ...data, plain: undefined }),
        pod('db9'),
      ],
    };
    for (const { root } of apis) {
      for (const [name, items] of Object.entries(files))
        writeFileSync(`${root}/${name}`, JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
    }
    const lines = [
      'apply --validate=false -f first.json',
      'apply --validate=false -f first.json',
      'get pods',
      'get po -o wide --show-labels -L a.example/tier --no-headers',
      'get pods,cm -A -L app',
      'get pod/web cm/settings',
      'get pod web missing',
      'get all',
      'get pods --sort-by .metadata.name -o name',
      'get pods -l app!=web -o custom-columns=NAME:metadata.name,IMAGES:.spec.containers[*].image,NONE:.spec.x',
      'get pods -o jsonpath={range.items[*]}{.metadata.name}{"\\t"}{.metadata.labels}{"\\n"}{end}',
      'get pods -o jsonpath={.items[?(@.metadata.labels.app=="web")].metadata.labels.a\\.example/tier}{.items[-1:].kind}{..image}',
      'get pod web -o jsonpath-as-json={.spec.containers[0].name}',
      'get -f second.json -o json',
      'get cm settings -o yaml',
      'get pod web -o yaml',
      'get secrets -o yaml',
      'apply --validate=false -f second.json --dry-run=server',
      'apply --validate=false -f second.json',
      'get -f second.json -o json',
      'label pod web tier=back app-',
      'label pod web tier=front',
      'label pods --all tier=back --dry-run=client',
      'label pod web tier-',
      'wait pod/web --for=jsonpath={.status.phase}=Pending',
      'wait pods --all --for=condition=Ready --timeout=0',
      'describe pod db10',
      'describe namespaces/nowhere',
      'delete pod web --dry-run=server',
      'delete -f second.json',
      'delete -f second.json --ignore-not-found',
      'delete pods -l a=b',
      'delete pods --all --force',
      'delete ns other -o name',
    ];
    // Ages, and so the padding after them, depend on the clock. Only lxpod explains a Pod, and kubectl leaves spaces at a line's end.
    const masked = ({ status, stdout }) => ({
      status,
      stdout: stdout
        .replace(/^Why it isn't.*/ms, '')
        .replace(/\b\d+s\b */g, 'AGE ')
        .replace(/ +$/gm, '')
        .replace(/(uid|creationTimestamp|resourceVersion)("?): .*/g, '$1$2'),
    });
    try {
      for (const line of lines) {
        const [ours, theirs] = await Promise.all([command(apis[0], line), kubectl(line.split(' '))]);
        expect.soft(masked(ours), line).toEqual(masked(theirs));
      }
    } finally {
      server.close();
      await Promise.all(apis.map((api) => api.close()));
    }
  });
});
