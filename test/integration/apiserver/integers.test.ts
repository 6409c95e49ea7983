// Integers of 64 bits through the API and the commands. Bodies are text, so that no parser of lxpod's checks itself.
import { text } from 'node:stream/consumers';
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { JOBS } from '../../../src/kube/types/batch.ts';
import { PATCH_TYPES, TABLE_MEDIA_TYPE } from '../../../src/kube/types/meta.ts';
import { pod } from '../../support/api.ts';
import { command } from '../../support/command.ts';
import { anyLargeInteger, BIG } from '../../support/integers.ts';
import { job, soon, startCluster } from '../../support/workloads.ts';

const BOTS = '/apis/example.com/v1/namespaces/default/bots';
const DEFINITION = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: bots.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: bots, kind: Bot}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns: [{name: ID, type: integer, jsonPath: .spec.id}]
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                id: {type: integer, format: int64}
                preset: {type: integer, default: ${BIG}}
                bounded: {type: integer, minimum: ${BIG}, maximum: ${BIG}}
                listed: {type: integer, enum: [${BIG}]}
                ninefold: {type: integer, multipleOf: 9}
                ruled: {type: integer, x-kubernetes-validations: [{rule: self == ${BIG}}]}
                peers:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [id]
                  items: {type: object, required: [id], properties: {id: {type: integer}}}
`;
const bot = (name, spec) => `{"apiVersion":"example.com/v1","kind":"Bot","metadata":{"name":"${name}"},"spec":${spec}}`;

let api;
beforeAll(async () => {
  api = await startCluster();
  expect(await command(api, 'apply -f -', { input: DEFINITION })).toMatchObject({ status: 0, stderr: '' });
});
afterAll(async () => {
  await api.close();
  expect(api.loggedErrors).toEqual([]);
});

const read = async (path, more) => text(await api.client.stream({ path, ...more }));
const create = (spec) => api.send('POST', `${BOTS}?dryRun=All`, { body: bot('trial', spec) });

test('any integer round-trips through each kind of write', async () => {
  const path = `${BOTS}/any?fieldManager=test`;
  const move = '{"op":"move","from":"/spec/free/0","path":"/spec/id"}';
  const writes = [
    (n) => ['PUT', 'application/json', bot('any', `{"id":${n}}`)],
    (n) => ['PUT', 'application/yaml', `metadata: {name: any}\nspec: {id: ${n}}`],
    (n) => ['PATCH', PATCH_TYPES.merge, `{"spec":{"id":${n}}}`],
    (n) => ['PATCH', PATCH_TYPES.json, `[{"op":"add","path":"/spec/free","value":[${n}]},${move}]`],
    (n) => ['PATCH', PATCH_TYPES.apply, bot('any', `{"id":${n}}`)],
  ];
  await api.send('POST', BOTS, { body: bot('any', '{}') });
  const comesBack = async (n, write) => {
    const [method, type, body] = write(n);
    const { resourceVersion } = (await api.send('GET', path)).body.metadata;
    const versioned = body.replace(/name"?: ?"?any"?/, `$&, "resourceVersion": "${resourceVersion}"`);
    const answer = await api.send(method, path + (type === PATCH_TYPES.apply ? '&force=true' : ''), {
      type,
      body: versioned,
    });
    expect(answer.code, answer.body.message).toBe(200);
    expect(await read(BOTS)).toMatch(new RegExp(`"id":${n}[,}]`));
    expect(await read(BOTS, { accept: TABLE_MEDIA_TYPE })).toContain(`"cells":["any",${n}]`);
  };
  await fc.assert(fc.asyncProperty(anyLargeInteger, fc.constantFrom(...writes), comesBack), { seed: 1, numRuns: 60 });
  await api.send('DELETE', path);
});

test.each(['bounded', 'listed', 'ninefold', 'ruled'])('a schema tells %s integers apart', async (field) => {
  const answers = await Promise.all([BIG - 1n, BIG, BIG + 1n].map((n) => create(`{"${field}":${n}}`)));
  expect(answers.map(({ code }) => code)).toEqual([422, 201, 422]);
});

test('beyond 64 bits, a number is a float, which no integer field takes', async () => {
  expect((await create('{"id":9223372036854775808}')).body.message).toContain('must be of type integer');
  expect((await create('{"free":18446744073709551617}')).body.spec.free).toBe(2 ** 64);
  const tooLong = pod('long', { terminationGracePeriodSeconds: 2n ** 63n });
  await expect(api.pods.create(tooLong)).rejects.toThrow('expected an integer of 64 bits');
});

test('adjacent integers are different keys of a list, with their own managers', async () => {
  const apply = (manager, peers) =>
    api.send('PATCH', `${BOTS}/keyed?fieldManager=${manager}`, {
      type: PATCH_TYPES.apply,
      body: bot('keyed', `{"peers":${peers}}`),
    });
  await apply('a', `[{"id":${BIG}}]`);
  await apply('b', `[{"id":${BIG + 1n}}]`);
  await apply('a', '[]');
  expect(await read(`${BOTS}/keyed`)).toContain(`"peers":[{"id":${BIG + 1n}}]`);
});

test('the commands apply it, see it change by one, and print it', async () => {
  const apply = async (n) => (await command(api, 'apply -f -', { input: bot('shown', `{"id":${n}}`) })).stdout;
  expect([await apply(BIG + 1n), await apply(BIG), await apply(BIG)].join('')).toMatch(
    /created.*configured.*unchanged/s,
  );
  const lines = {
    'get bot shown': `shown   ${BIG}\n`,
    'get bot shown -o json': `"preset": ${BIG}\n`,
    'get bot shown -o yaml': `  id: ${BIG}\n`,
    [`get bots -o jsonpath={.items[?(@.spec.id==${BIG})].spec}`]: `{"id":${BIG},"preset":${BIG}}`,
    'describe bot shown': `  ${BIG}\n`,
  };
  const shows = async ([line, part]) => expect((await command(api, line)).stdout, line).toContain(part);
  await Promise.all(Object.entries(lines).map(shows));
});

test("a built-in field keeps it through a controller, a strategic patch, a watch and protobuf's deletion", async () => {
  const jobs = api.client.resource(JOBS, 'default');
  const { spec, ...patient } = job('patient', { activeDeadlineSeconds: BIG });
  spec.template.spec.terminationGracePeriodSeconds = BIG;
  await jobs.create({ ...patient, spec });
  await jobs.patch('patient', { spec: { activeDeadlineSeconds: BIG + 1n } }, { type: 'strategic' });
  await soon(async () => expect((await jobs.get('patient')).status.ready).toBe(1));
  expect(await read(jobs.path(), { query: { watch: true, timeoutSeconds: -1 } })).toContain(
    `"activeDeadlineSeconds":${BIG + 1n}`,
  );

  const [{ metadata, spec: made }] = (await api.pods.list()).items;
  expect(made.terminationGracePeriodSeconds).toBe(BIG);
  const options = new BinaryWriter()
    .tag(1, WireType.Varint)
    .int64(BIG - 1n)
    .finish();
  const body = Buffer.concat([
    Buffer.from('k8s\0'),
    new BinaryWriter().tag(2, WireType.LengthDelimited).bytes(options).finish(),
  ]);
  const deleted = await api.send('DELETE', api.pods.path(metadata.name), {
    body,
    type: 'application/vnd.kubernetes.protobuf',
  });
  expect(deleted.text).toContain(`"deletionGracePeriodSeconds":${BIG - 1n}`);
});
