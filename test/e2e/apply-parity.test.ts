// Server-side apply, on the local API and on a real kube-apiserver. SEQUENCES=500 is the long form.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { PATCH_TYPES } from '../../src/kube/types/meta.ts';
import { configMap, pod, send, startApi } from '../support/api.ts';
import { applySequence, KILNS } from '../support/apply-sequences.ts';
import { has } from '../support/prerequisites.ts';
import { eventually } from './support/host.ts';
import { startKubeApiserver } from './support/kube-apiserver.ts';

const SEQUENCES = Number(process.env.SEQUENCES ?? 40);
const C = '/api/v1/namespaces/default/configmaps';
const P = '/api/v1/namespaces/default/pods';
const RECORD = 'kubectl.kubernetes.io/last-applied-configuration';

const at = (collection, body, query, part = '') => `${collection}/${body.metadata.name}${part}?fieldManager=${query}`;
const apply = (query, body, collection = C, part = '') => ({
  method: 'PATCH',
  type: PATCH_TYPES.apply,
  path: at(collection, body, query, part),
  body,
});
const merge = (...args) => ({ ...apply(...args), type: PATCH_TYPES.merge });
const create = (manager, body, collection = C) => ({
  method: 'POST',
  path: `${collection}?fieldManager=${manager}`,
  body,
});
const yaml = (query, body) => ({ ...apply(query, configMap('yaml')), body });
const entry = (fieldsV1) => ({
  manager: 'given',
  operation: 'Apply',
  apiVersion: 'v1',
  fieldsType: 'FieldsV1',
  fieldsV1,
});
const recorded = (name, data) =>
  configMap(name, data, { annotations: { [RECORD]: JSON.stringify(configMap(name, data)) } });
const withEnv = (name, ...values) => ({
  apiVersion: 'v1',
  kind: 'PodTemplate',
  metadata: { name },
  template: {
    spec: { containers: [{ name: 'main', image: 'x:1', env: values.map((value) => ({ name: 'A', value })) }] },
  },
});
const T = '/api/v1/namespaces/default/podtemplates';
const R = '/api/v1/namespaces/default/replicationcontrollers';
const scale = (replicas) => ({ metadata: { name: 'scaled' }, spec: { replicas } });
const replicated = (replicas) => ({
  ...scale(),
  apiVersion: 'v1',
  kind: 'ReplicationController',
  spec: { replicas, template: { metadata: { labels: { app: 'a' } }, spec: pod().spec } },
});
const account = { serviceAccountName: 'default' };

const SCENARIOS = {
  'options and bodies that are refused': [
    apply('', configMap('bad')),
    apply('x'.repeat(129), configMap('bad')),
    merge('one&force=true', configMap('bad')),
    apply('one', { metadata: { name: 'bad' } }),
    apply('one', { ...configMap('bad'), kind: 'Secret' }),
    apply('one', configMap('bad', {}, { managedFields: [] })),
    apply('one', configMap('bad', {}, { uid: '1' })),
    apply('one', configMap('bad', {}, { namespace: 'other' })),
    apply('one&fieldValidation=Ignore', { ...configMap('bad'), foo: 1 }),
    apply('one', configMap('bad', { a: 1 })),
    apply('one', configMap('bad', { 'a b': 'c' })),
    { ...apply('one', configMap('bad')), body: configMap('other') },
    apply('one', pod('bad'), P, '/status'),
    apply('one', configMap('bad'), '/api/v1/namespaces/nowhere/configmaps'),
    apply('one', configMap('versioned', {}, { resourceVersion: '1' })),
    apply('one', configMap('versioned', { a: 'b' }, { resourceVersion: '1' })),
  ],
  YAML: [
    yaml('one', 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: yaml}\ndata:\n  a: &x "1"\n  b: *x # c\n'),
    yaml('one&fieldValidation=Strict', 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: yaml}\ndata: {a: x, a: z}'),
    yaml('one', '---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: yaml}\ndata: {a: x, a: z}'),
    yaml('one', 'a: [b'),
    yaml('one', '- a'),
    { ...create('one', 'metadata:\n  name: posted\ndata:\n  a: b\n'), type: 'application/yaml' },
  ],
  'a record that a client sets or clears': [
    create(
      'one',
      configMap('set', { a: '1', b: '1' }, { managedFields: [entry({ 'f:data': { 'f:a': {}, 'f:z': {} } })] }),
    ),
    merge('two', configMap('set', { c: '1' }, { managedFields: [entry({ 'f:data': { 'f:b': {} } })] })),
    merge('two', configMap('set', { c: '2' }, { managedFields: [{ ...entry({}), operation: 'Other' }] })),
    { ...merge('two', configMap('set', { b: '1', c: '3' })), method: 'PUT', type: undefined },
    apply('given', configMap('set')),
    merge('two', configMap('set', { d: '1' }, { managedFields: [] })),
    merge('two', configMap('set', { e: '1' }, { managedFields: [{}] })),
    merge('two', configMap('set', { f: '1' })),
    apply('one', configMap('set', { f: '2' })),
    apply('one', configMap('set', { f: '1', g: '1' })),
  ],
  'more updaters than are kept': [
    apply('one', configMap('many', { a: '1' })),
    ...Array.from({ length: 13 }, (_, index) => merge(`m${index + 10}`, configMap('many', { [`k${index}`]: '1' }))),
    apply('one', configMap('many', { k0: '2', k12: '2' })),
  ],
  'from client-side apply': [
    create('kubectl-client-side-apply', recorded('moved', { a: '1', b: '1', c: '1' })),
    merge('editor', configMap('moved', { b: '2' })),
    apply('other', configMap('moved', { a: '3' })),
    apply('kubectl', configMap('moved', { a: '3', b: '3' })),
    apply('kubectl', configMap('moved', { a: '3' })),
    apply('kubectl', configMap('moved', { c: '3' })),
  ],
  'items that share a key': [
    apply('one', withEnv('twins', '1', '2'), T),
    create('editor', withEnv('twins', '1', '2'), T),
    apply('one', withEnv('twins'), T),
    merge('robot', withEnv('twins', '1', '3'), T),
    apply('one', withEnv('twins', '4'), T),
    apply('one&force=true', withEnv('twins', '4'), T),
    merge('robot', withEnv('twins', '4', '5'), T),
    apply('one', withEnv('twins'), T),
  ],
  'the defaults of webhooks': ['Mutating', 'Validating'].map((sort) => {
    const rules = [{ operations: ['CREATE'], apiGroups: ['none.example'], apiVersions: ['*'], resources: ['*'] }];
    const clientConfig = { service: { name: 'a', namespace: 'a' } };
    const webhooks = [
      { name: 'a.b.example', clientConfig, rules, sideEffects: 'None', admissionReviewVersions: ['v1'] },
    ];
    const [apiVersion, kind] = ['admissionregistration.k8s.io/v1', `${sort}WebhookConfiguration`];
    const body = { apiVersion, kind, metadata: { name: 'a' }, webhooks };
    return apply('one&dryRun=All', body, `/apis/${apiVersion}/${kind.toLowerCase()}s`);
  }),
  'scaling to nothing': [
    apply('one', replicated(2), R),
    merge('editor', scale(0), R, '/scale'),
    apply('one', replicated(2), R),
    merge('editor', scale(3), R, '/scale'),
    apply('one', replicated(2), R),
  ],
  "a Pod's parts": [
    create('one', pod('parts', account), P),
    merge('agent', { metadata: { name: 'parts' }, status: { phase: 'Running', hostIP: '192.0.2.9' } }, P, '/status'),
    apply(
      'gate',
      { ...pod('parts'), spec: undefined, status: { conditions: [{ type: 'A', status: 'True' }] } },
      P,
      '/status',
    ),
    apply('two', { ...pod('parts', account), status: { phase: 'Failed' } }, P),
    merge(
      'debug',
      pod('parts', { ephemeralContainers: [{ name: 'e', image: 'x:1' }], containers: undefined }),
      P,
      '/ephemeralcontainers',
    ),
  ],
};

/** Without what differs from server to server, and with entries in an order that doesn't depend on the clock. */
function comparable({ code, body }) {
  // kube-apiserver responds with a 500 to a body that it can't decode.
  if (code === 400 || code === 500) return { code: 400 };
  if (code === 422) return { code };
  if (code >= 400) {
    const message = body.message.split('\n').sort();
    return {
      code,
      message,
      causes: body.details?.causes?.map((cause) => JSON.stringify(cause, ['reason', 'message', 'field'])).sort(),
    };
  }
  const text = JSON.stringify(body, (key, value) => {
    if (['uid', 'resourceVersion', 'creationTimestamp', 'time'].includes(key) && typeof value === 'string')
      return key === 'time' || undefined;
    if (key.startsWith('clusterIP')) return 'an address';
    const id = ({ manager, operation, subresource }) => `${manager} ${operation} ${subresource}`;
    if (key === 'managedFields')
      return body.kind === 'Scale' ? undefined : value.toSorted((a, b) => id(a).localeCompare(id(b)));
    return value ?? undefined;
  });
  return { code, body: JSON.parse(text) };
}

describe.runIf(has('Kubernetes'))('server-side apply, beside Kubernetes', () => {
  let servers = [];
  const both = (request) => Promise.all(servers.map(({ client }) => send(client.transport, request)));
  beforeAll(async () => {
    servers = await Promise.all([startApi(), startKubeApiserver()]);
    await both({ method: 'POST', path: '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', body: KILNS });
    await eventually(() => servers[1].client.json({ path: '/apis/apply.example/v1/kilns' }));
  });
  afterAll(() => Promise.all(servers.map((server) => server.close())));

  test.for(Object.keys(SCENARIOS))('%s', async (name) => {
    for (const request of SCENARIOS[name]) {
      const [ours, theirs] = (await both(request)).map(comparable);
      expect.soft(ours, JSON.stringify(request)).toEqual(theirs);
    }
  });

  test.concurrent.for(Array.from({ length: SEQUENCES }, (_, index) => index + 1))('sequence %i', async (seed) => {
    const log = [];
    for (const request of applySequence(seed)) {
      const answers = await both(request);
      log.push(
        `${request.method} ${request.type} ${request.path} ${JSON.stringify(request.body)} => ${answers.map(({ code, body }) => `${code} ${body.message ?? ''}`).join(' | ')}`,
      );
      const [ours, theirs] = answers.map(comparable);
      expect(ours, log.join('\n')).toEqual(theirs);
      const [stored, real] = (await both({ method: 'GET', path: request.objectPath })).map(comparable);
      expect(stored, log.join('\n')).toEqual(real);
    }
  });
});
