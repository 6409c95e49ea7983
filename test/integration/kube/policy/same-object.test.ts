// Gives the same objects and policies to the local API and to the commands that work offline, and compares the results.
import { writeFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { guessResource } from '../../../../src/kube/policy/engine/request.ts';
import { limitRange, startApi } from '../../../support/api.ts';
import { command } from '../../../support/command.ts';
import { clusterPolicy, matching } from '../../../support/policy.ts';
import { priorityClass, runtimeClass } from '../../../support/scheduling.ts';

const object = (apiVersion, kind, name, fields = {}, metadata = {}) => ({
  apiVersion,
  kind,
  metadata: { name, ...metadata },
  ...fields,
});
const CONTAINERS = [{ name: 'main', image: 'busybox:1' }];
const pod = (name, spec = {}, metadata = {}) =>
  object('v1', 'Pod', name, { spec: { containers: CONTAINERS, ...spec } }, metadata);
const template = (spec = {}) => ({ metadata: { labels: { app: 'a' } }, spec: { containers: CONTAINERS, ...spec } });
const WORKLOAD = { spec: { selector: { matchLabels: { app: 'a' } }, template: template() } };
const JOB = { spec: { template: template({ restartPolicy: 'Never' }) } };
const STORAGE = { accessModes: ['ReadWriteOnce'] };
const crd = (kind) => {
  const plural = `${kind.toLowerCase()}s`;
  const spec = { type: 'object', properties: { size: { type: 'integer', default: 3 } } };
  const status = { type: 'object', properties: { phase: { type: 'string' } } };
  const schema = { openAPIV3Schema: { type: 'object', properties: { spec, status } } };
  const versions = [{ name: 'v1', served: true, storage: true, schema, subresources: { status: {} } }];
  return object('apiextensions.k8s.io/v1', 'CustomResourceDefinition', `${plural}.a.example`, {
    spec: { group: 'a.example', scope: 'Namespaced', names: { kind, plural }, versions },
  });
};
const defaultClass = (group) => ({ annotations: { [`${group}.kubernetes.io/is-default-class`]: 'true' } });

/** Stored in the API, and given to the commands beside the policies. */
const EXISTING = [
  priorityClass('high', 9),
  runtimeClass('boxed', { overhead: { podFixed: { cpu: '1' } }, scheduling: { tolerations: [{ key: 'box' }] } }),
  crd('Widget'),
  limitRange('sizes', { type: 'Container', max: { memory: '1Gi' } }),
  object('v1', 'ServiceAccount', 'puller', { imagePullSecrets: [{ name: 'registry' }] }),
  object('v1', 'ServiceAccount', 'no-token', { automountServiceAccountToken: false }),
  object(
    'networking.k8s.io/v1',
    'IngressClass',
    'edge',
    { spec: { controller: 'a.example/b' } },
    defaultClass('ingressclass'),
  ),
  object('storage.k8s.io/v1', 'StorageClass', 'fast', { provisioner: 'lxpod.io/pool' }, defaultClass('storageclass')),
];

const OBJECTS = [
  pod('plain'),
  pod(undefined, {}, { generateName: 'generated-' }),
  pod('pull-secrets', { serviceAccountName: 'puller', initContainers: [{ name: 'init', image: 'busybox:1' }] }),
  pod('account-without-token', { serviceAccountName: 'no-token' }),
  pod('opted-out', { automountServiceAccountToken: false }),
  pod('gated', { schedulingGates: [{ name: 'a.example/wait' }], hostnameOverride: 'feature-gated' }),
  pod('classes', { priorityClassName: 'high', runtimeClassName: 'boxed' }),
  pod('critical', { priorityClassName: 'system-node-critical' }),
  pod('sidecar', {}, { labels: { inject: 'yes' } }),
  { ...pod('saved', {}, { uid: 'old', generation: 7 }), status: { phase: 'Running' } },
  ...['Deployment', 'DaemonSet', 'ReplicaSet', 'StatefulSet'].map((kind) => object('apps/v1', kind, 'app', WORKLOAD)),
  object('batch/v1', 'Job', 'once', JOB),
  object('batch/v1', 'CronJob', 'hourly', { spec: { schedule: '0 * * * *', jobTemplate: JOB } }),
  ...['ClusterIP', 'NodePort', 'LoadBalancer'].map((type) =>
    object('v1', 'Service', type.toLowerCase(), { spec: { type, ports: [{ port: 80 }] } }),
  ),
  object('networking.k8s.io/v1', 'Ingress', 'web', {
    spec: { defaultBackend: { service: { name: 'a', port: { number: 80 } } } },
  }),
  object('networking.k8s.io/v1', 'NetworkPolicy', 'deny', { spec: { podSelector: {} } }),
  object('v1', 'PersistentVolumeClaim', 'data', { spec: { ...STORAGE, resources: { requests: { storage: '1Gi' } } } }),
  object('v1', 'PersistentVolume', 'disk', {
    spec: { ...STORAGE, capacity: { storage: '1Gi' }, hostPath: { path: '/a' } },
  }),
  object('v1', 'Namespace', 'shop', {}, { namespace: 'ignored' }),
  object('v1', 'Secret', 'password', { stringData: { a: 'b' } }),
  object('v1', 'ConfigMap', 'settings', { data: { a: 'b' } }),
  object('v1', 'Node', 'worker', { status: { capacity: { pods: '10' } } }),
  object('policy/v1', 'PodDisruptionBudget', 'budget', { spec: { minAvailable: 1 } }),
  object('a.example/v1', 'Widget', 'custom', { spec: {}, status: { phase: 'Dropped' } }),
  crd('Gadget'),
];

// The first rule records what mutating rules see, and the last reports what validating rules see.
const SEEN =
  "{{ base64_encode(to_string([request.object, request.name || '', request.namespace, request.options.kind])) }}";
const EVERYTHING = matching('*');
const SPY = clusterPolicy(
  [
    { match: EVERYTHING, mutate: { patchStrategicMerge: { metadata: { annotations: { seen: SEEN } } } } },
    {
      match: { resources: { kinds: ['Pod'], selector: { matchLabels: { inject: 'yes' } } } },
      mutate: { patchStrategicMerge: { spec: { containers: [{ name: 'sidecar', image: 'busybox:2' }] } } },
    },
    { match: EVERYTHING, validate: { message: `seen<${SEEN}>`, deny: {} } },
  ],
  {},
  { name: 'spy' },
);

/** Decodes what the policy saw in both phases, with a fixed text in place of each value that the server makes up. */
function seenIn(message) {
  const parse = (base64) =>
    JSON.parse(
      atob(base64)
        .replace(/[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/g, 'UID')
        .replace(/\d{4}-\d\d-\d\dT[\d:]{8}Z/g, 'TIME')
        .replace(/(kube-api-access|generated)-\w{5}/g, '$1-SUFFIX')
        .replace(/10\.174\.\d+\.\d+/g, 'IP')
        .replace(/"nodePort":3\d{4}/g, '"nodePort":"PORT"'),
    );
  const validating = parse(/seen<(.*?)>/.exec(message)[1]);
  const mutating = parse(validating[0].metadata.annotations.seen);
  delete validating[0].metadata.annotations.seen;
  // Files have no requesting user, and so no field manager.
  for (const [{ metadata }] of [mutating, validating]) delete metadata.managedFields;
  return { mutating, validating };
}

let api;
const create = (each, options) => {
  const type = { ...guessResource(each), apiVersion: each.apiVersion };
  const namespaced = type.namespaced || each.kind === 'Widget';
  const path = api.client.resource({ ...type, namespaced }, 'default').path();
  return api.send('POST', `${path}${options?.dryRun ? '?dryRun=All' : ''}`, { body: each });
};
const file = (name, ...objects) => {
  writeFileSync(`${api.root}/${name}`, objects.map((each) => JSON.stringify(each)).join('\n---\n'));
  return name;
};

beforeAll(async () => {
  api = await startApi({ isBare: false });
  for (const each of EXISTING) expect((await create(each)).code).toBe(201);
});
afterAll(() => api.close());

describe('policies see the same object in the API, in check and in policy apply', () => {
  let checked, applied;
  beforeAll(async () => {
    expect((await create(SPY)).code).toBe(201);
    const [policies, objects] = [file('spy.yaml', SPY, ...EXISTING), file('objects.yaml', ...OBJECTS)];
    const check = await command(api, `check -o json --crd ${policies} --policy ${policies} ${objects}`);
    checked = JSON.parse(check.stdout).findings.filter(({ message }) => message.includes('seen<'));
    applied = JSON.parse((await command(api, `policy apply ${policies} -r ${objects} -o json`)).stdout).objects;
  });
  afterAll(() => api.send('DELETE', '/apis/kyverno.io/v1/clusterpolicies/spy'));

  test.each(OBJECTS.map((each, index) => [each.kind, each.metadata.name ?? 'with generateName', index]))(
    '%s %s',
    async (_kind, _name, index) => {
      const inApi = seenIn((await create(OBJECTS[index], { dryRun: true })).body.message);
      expect(seenIn(checked[index].message)).toEqual(inApi);
      expect(seenIn(applied[index].results.at(-1).message)).toEqual(inApi);
    },
  );
});

test('a rule that forbids the token volume denies a Pod everywhere, unless the Pod opts out', async () => {
  const pattern = { spec: { '=(volumes)': [{ emptyDir: {} }] } };
  const policy = clusterPolicy({ validate: { message: 'only emptyDir', pattern } });
  await create(policy);
  const policies = file('policy.yaml', policy);
  const [denied, admitted] = [pod('a'), pod('b', { automountServiceAccountToken: false })];

  expect([(await create(denied)).code, (await create(admitted)).code]).toEqual([403, 201]);
  expect((await command(api, `check --policy ${policies} -`, { input: admitted })).status).toBe(0);
  for (const name of ['check', 'run']) {
    const { status, stdout, stderr } = await command(api, `${name} --policy ${policies} -`, { input: denied });
    expect([status, stdout + stderr]).toEqual([
      1,
      expect.stringMatching(/only emptyDir[^]*automountServiceAccountToken/),
    ]);
  }
});

test("policy apply prints a mutated object without the server's additions, so that it can be applied", async () => {
  const patchStrategicMerge = { metadata: { labels: { a: 'b' } } };
  const policies = file('label.yaml', clusterPolicy({ match: EVERYTHING, mutate: { patchStrategicMerge } }));
  const { stdout } = await command(api, `policy apply ${policies} -r - -o json`, {
    input: [pod('web'), object('batch/v1', 'Job', 'once', JOB)],
  });
  expect(JSON.parse(stdout).objects.map(({ mutated }) => mutated.metadata.labels.a)).toEqual(['b', 'b']);
  expect(stdout).not.toMatch(/kube-api-access|serviceAccount|uid|volumeMounts/);
});
