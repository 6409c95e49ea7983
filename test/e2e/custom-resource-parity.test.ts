// Conversion webhooks, the status of CRDs and field validation, on the local API and on a real kube-apiserver.
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { PATCH_TYPES, TABLE_MEDIA_TYPE } from '../../src/kube/types/meta.ts';
import { send, startApi } from '../support/api.ts';
import { convert, convertedCrd, CRDS, kiln, kilnsIn } from '../support/converted-crd.ts';
import { has } from '../support/prerequisites.ts';
import { startWebhook } from '../support/webhook.ts';
import { eventually } from './support/host.ts';
import { startKubeApiserver } from './support/kube-apiserver.ts';

const SEQUENCES = Number(process.env.SEQUENCES ?? 5);
const VARYING = [
  'uid',
  'resourceVersion',
  'creationTimestamp',
  'time',
  'lastTransitionTime',
  'description',
  'continue',
];

const get = (path, accept) => ({ method: 'GET', path, accept });
const post = (path, body, type) => ({ method: 'POST', path, body, type });
const write =
  (type) =>
  (manager, body, part = '') => ({
    method: 'PATCH',
    type,
    path: `${kilnsIn(body.apiVersion.split('/')[1])}/${body.metadata.name}${part}?fieldManager=${manager}`,
    body,
  });
const [apply, merge] = [write(PATCH_TYPES.apply), write(PATCH_TYPES.merge)];
const create = (body) => post(`${kilnsIn(body.apiVersion.split('/')[1])}?fieldManager=creator`, body);
const scale = (name, version, replicas) => ({
  ...merge('scaler', kiln(name, version), '/scale'),
  body: { spec: { replicas } },
});

describe.runIf(has('Kubernetes'))('custom resources', () => {
  let servers, webhook, clientConfig;
  let tamper = () => {};
  const ask = (request) => Promise.all(servers.map(({ client }) => send(client.transport, request)));
  const untilAll = (request, check) => eventually(async () => (await ask(request)).forEach(check));

  beforeAll(async () => {
    [webhook, ...servers] = await Promise.all([startWebhook(), startApi(), startKubeApiserver()]);
    clientConfig = webhook.serve((review) => {
      const answer = convert(review);
      // kube-apiserver's watch cache converts every stored object, and must not be disturbed.
      if (review.request.objects.every(({ metadata }) => metadata?.name === 'tampered')) tamper(answer);
      return answer;
    });
    await ask(post(CRDS, convertedCrd(clientConfig)));
    for (const version of ['v1', 'v2']) await untilAll(get(kilnsIn(version)), ({ code }) => expect(code).toBe(200));
  });
  afterAll(async () => {
    await Promise.all(servers.map((server) => server.close()));
    webhook.close();
  });

  /** Entries of `managedFields` are sorted by their time, which the two servers don't share. Causes have no order. */
  const normalize = (text) =>
    JSON.parse(text, (key, value) => {
      if (key === 'managedFields')
        return Object.fromEntries(value.map((each) => [each.manager + each.apiVersion, each]));
      if (key === 'causes') return new Set(value);
      return VARYING.includes(key) ? undefined : value;
    });
  async function expectSame(...requests) {
    for (const request of requests) {
      const answers = await ask(request);
      const [ours, theirs] = answers.map(({ code, text, headers }) => ({
        code,
        warning: headers.warning,
        body: normalize(text),
      }));
      expect(ours, `${request.method} ${request.path} ${JSON.stringify(request.body)}`).toEqual(theirs);
    }
  }

  test('each verb converts, with the defaults of the stored version', async () => {
    await expectSame(
      create(kiln('a', 'v2', { source: 'gas', flames: 1 })),
      create(kiln('b', 'v1', { fuel: 'wood', burners: 2 })),
      { ...create(kiln('dry', 'v2', { source: 'gas' })), path: `${kilnsIn('v2')}?dryRun=All&fieldManager=dry` },
      get(`${kilnsIn('v1')}/a`),
      get(`${kilnsIn('v2')}/b`),
      get(kilnsIn('v2')),
      get(`${kilnsIn('v2')}?fieldSelector=spec.source=wood`),
      get(`${kilnsIn('v2')}?includeObject=None`, TABLE_MEDIA_TYPE),
      merge('patcher', kiln('b', 'v2', { source: 'coal' })),
      merge('observer', { ...kiln('b', 'v2'), status: { lit: 1 } }, '/status'),
      get(`${kilnsIn('v2')}/b/scale`),
      scale('b', 'v2', 5),
      get(`${kilnsIn('v1')}/b`),
      { method: 'DELETE', path: `${kilnsIn('v2')}?fieldSelector=spec.source=coal` },
      { method: 'DELETE', path: `${kilnsIn('v2')}/a` },
    );
  });

  test('managers in different versions conflict, share and give up the same fields', async () => {
    await expectSame(
      apply('old', kiln('c', 'v1', { fuel: 'gas', burners: 1 })),
      apply('new', kiln('c', 'v2', { source: 'wood' })),
      apply('new', kiln('c', 'v2', { source: 'gas', hatch: 'top' })),
      apply('old', kiln('c', 'v1', { burners: 1 })),
      apply('new&force=true', kiln('c', 'v2', { source: 'gas', flames: 2 })),
      apply('new', kiln('c', 'v1', { burners: 2 })),
      merge('patcher', kiln('c', 'v2', { flames: 3 })),
      apply('old', kiln('c', 'v1', { burners: 4 })),
    );
  });

  test.each(Array.from({ length: SEQUENCES }, (_, seed) => seed))(
    'so do those of the seeded sequence %i',
    async (seed) => {
      const values = fc.record(
        { fuel: fc.constantFrom('gas', 'wood'), burners: fc.constantFrom(1, 2), door: fc.constantFrom('top', 'side') },
        { requiredKeys: [] },
      );
      const labels = fc.dictionary(fc.constantFrom('a', 'b'), fc.constantFrom('1', '2'), { minKeys: 1 });
      const step = fc.tuple(
        fc.constantFrom(
          [apply, 'one'],
          [apply, 'two'],
          [apply, 'one&force=true'],
          [apply, 'two&force=true'],
          [merge, 'three'],
        ),
        fc.constantFrom('v1', 'v2'),
        values,
        fc.option(labels, { nil: undefined, freq: 2 }),
      );
      const steps = fc.sample(step, { seed, numRuns: 8 }).map(([[verb, manager], version, spec, labels]) => {
        const fields = version === 'v1' ? spec : { source: spec.fuel, flames: spec.burners, hatch: spec.door };
        return verb(manager, kiln(`seed-${seed}`, version, fields, { labels }));
      });
      await expectSame(apply('one', kiln(`seed-${seed}`, 'v1', { fuel: 'gas' })), ...steps);
    },
  );

  const first = (change) => (answer) => change(answer.response.convertedObjects[0]);
  test.each([
    ['expected webhook response of', (answer) => delete answer.kind],
    ['no response provided', (answer) => delete answer.response],
    ['expected response.uid=', ({ response }) => (response.uid = 'other')],
    ['failed: too hot', ({ response }) => (response.result = { status: 'Failure', message: 'too hot' })],
    ["response.result.status was '', not 'Success'", ({ response }) => delete response.result],
    ['returned 0 objects, expected 1', ({ response }) => (response.convertedObjects = [])],
    ['invalid groupVersion (expected example.com/v1, received a/v1)', first((object) => (object.apiVersion = 'a/v1'))],
    ['invalid kind (expected Kiln, received Oven)', first((object) => (object.kind = 'Oven'))],
    ['must have the same name: tampered != other', first(({ metadata }) => (metadata.name = 'other'))],
    ['must have the same namespace: default != ', first(({ metadata }) => delete metadata.namespace)],
    ['must have the same UID', first(({ metadata }) => (metadata.uid = 'other'))],
    ['metadata.labels: Invalid value: "a b"', first(({ metadata }) => (metadata.labels = { 'a b': 'c' }))],
    ['labels', first(({ metadata }) => (metadata.labels = { a: 1 }))],
  ])('a bad response fails with: %s', async (cause, change) => {
    tamper = change;
    for (const { code, body } of await ask(create(kiln('tampered', 'v2', {}))))
      expect([code, body.message]).toEqual([500, expect.stringContaining(cause)]);
  });

  test("a webhook's labels and annotations are kept, and its other metadata and unknown fields are not", async () => {
    tamper = first(({ metadata, spec }) => {
      Object.assign(metadata, { labels: { a: 'b' }, annotations: { c: 'd' }, finalizers: ['e/f'] });
      spec.unknown = true;
    });
    await expectSame(create(kiln('tampered', 'v2', {})));
  });

  test.each([
    { strategy: 'Webhook' },
    { strategy: 'Other' },
    { strategy: 'None', webhook: { clientConfig: { url: 'https://a' }, conversionReviewVersions: ['v1'] } },
    { strategy: 'Webhook', webhook: { clientConfig: { url: 'http://a' }, conversionReviewVersions: ['v9', 'v9'] } },
    {
      strategy: 'Webhook',
      webhook: { clientConfig: { service: { namespace: 'a', name: 'b', port: 0 } }, conversionReviewVersions: ['v1'] },
    },
  ])('the same fields are invalid in the conversion %j', async (conversion) => {
    const crd = convertedCrd(clientConfig, { group: 'invalid.example.com' });
    const answers = await ask(post(CRDS, { ...crd, spec: { ...crd.spec, conversion } }));
    const [ours, theirs] = answers.map(({ body }) => body.details.causes.map(({ reason, field }) => [reason, field]));
    expect(ours).toEqual(theirs);
  });

  test('a CRD whose names are in use has the same status', async () => {
    const { spec, ...crd } = convertedCrd(clientConfig);
    const names = { kind: 'Kiln', listKind: 'Ovens', plural: 'ovens', singular: 'oven', shortNames: ['kilns'] };
    await ask(post(CRDS, { ...crd, metadata: { name: 'ovens.example.com' }, spec: { ...spec, names } }));
    await eventually(async () => {
      const [ours, theirs] = (await ask(get(`${CRDS}/ovens.example.com`))).map(({ text }) => normalize(text).status);
      expect(ours).toEqual(theirs);
    });
  });

  const JSON_BODY = (type) =>
    `{${type}, "metadata": {"name": "f", "typo": 1, "labels": {"a": "1", "a": "2"}}, "zzz": 1}`;
  const YAML_BODY = (type) => `{${type},\nmetadata: {name: f,\n  name: f}}`;
  const CONFIG_MAPS = '/api/v1/namespaces/default/configmaps';
  test.each(['Strict', 'Warn', 'Ignore'])(
    'unknown and duplicate fields get the same messages under %s',
    async (level) => {
      const query = `?dryRun=All&fieldManager=m&fieldValidation=${level}`;
      for (const [path, type] of [
        [CONFIG_MAPS, '"apiVersion": "v1", "kind": "ConfigMap"'],
        [kilnsIn('v1'), '"apiVersion": "example.com/v1", "kind": "Kiln"'],
      ]) {
        await expectSame(post(path + query, JSON_BODY(type)), post(path + query, YAML_BODY(type), 'application/yaml'), {
          method: 'PATCH',
          path: `${path}/f${query}`,
          type: PATCH_TYPES.apply,
          body: YAML_BODY(type),
        });
      }
    },
  );
});
