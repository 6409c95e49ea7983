import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { decodeProtobuf, hasMessage } from '../../../src/apiserver/endpoints/request/protobuf.ts';
import { BUILT_IN_RESOURCES } from '../../../src/kube/machinery/schema/catalog.ts';
import { startApi } from '../../support/api.ts';

let api;
beforeAll(async () => void (api = await startApi()));
afterAll(async () => {
  await api.close();
  expect(api.loggedErrors).toEqual([]);
});

/** A message from its fields, each `[number, value]`. A value is an integer, a fraction, a text or a message. */
function message(...fields) {
  const writer = new BinaryWriter();
  for (const [number, value] of fields) {
    if (Number.isInteger(value)) writer.tag(number, WireType.Varint).int64(value);
    else if (typeof value === 'number') writer.tag(number, WireType.Bit64).double(value);
    else writer.tag(number, WireType.LengthDelimited).bytes(Buffer.from(value));
  }
  return writer.finish();
}
const envelope = (kind, content, apiVersion = 'v1') =>
  Buffer.concat([Buffer.from('k8s\0'), message([1, message([1, apiVersion], [2, kind])], [2, content])]);
const post = (plural, body) =>
  api.send('POST', `/api/v1/namespaces/default/${plural}?dryRun=All&fieldValidation=Strict`, {
    body,
    type: 'application/vnd.kubernetes.protobuf',
  });
const named = [1, message([1, 'a'], [2, ''], [8, message()])];

describe('a protobuf body', () => {
  test('has embedded messages, maps, lists, quantities and ports as JSON spells them', async () => {
    const resources = message([1, message([1, 'cpu'], [2, message([1, '500m'])])]);
    const probe = message([1, message([3, message([1, message([1, 0], [2, 80], [3, ''])])])], [4, 0]);
    const container = message([1, 'main'], [2, 'busybox'], [3, 'sh'], [3, ''], [5, ''], [8, resources], [10, probe]);
    const { body } = await post('pods', envelope('Pod', message(named, [2, message([2, container], [4, 0])])));
    expect(body.spec).toMatchObject({
      terminationGracePeriodSeconds: 0,
      containers: [
        {
          command: ['sh', ''],
          resources: { limits: { cpu: '500m' } },
          livenessProbe: { tcpSocket: { port: 80 }, periodSeconds: 10 },
        },
      ],
    });
    expect(body.spec.containers[0]).not.toHaveProperty('workingDir');
  });

  test('may hold any built-in kind', () => {
    expect(BUILT_IN_RESOURCES.filter(({ schema }) => !hasMessage(schema.$ref))).toEqual([]);
  });

  test("has a CRD's schema as JSON spells it, without the zero values that Go sends", async () => {
    const schema = (type, ...fields) => message([4, ''], [5, type], [10, 0], [37, 0], [39, 0], [40, 0], ...fields);
    const property = (name, ...rest) => [29, message([1, name], [2, schema(...rest)])];
    const root = schema(
      'object',
      property('heat', 'number', [8, message([1, '1.5'])], [9, 2.5], [20, message([1, '1.5'])]),
      property('pots', 'array', [24, message([1, schema('string', [13, 0])])], [42, 'set']),
      property('tags', 'object', [30, message([1, 1], [2, schema('string')])]),
      property('rest', 'object', [30, message([1, 1])]),
    );
    const version = message([1, 'v1'], [2, 1], [3, 1], [4, message([1, root])], [5, message([1, message()])], [7, 0]);
    const names = message([1, 'kilns'], [2, ''], [4, 'Kiln']);
    const spec = message([1, 'example.com'], [3, names], [4, 'Cluster'], [7, version], [10, 0]);
    const crd = message([1, message([1, 'kilns.example.com'])], [2, spec]);
    const { body } = await api.send('POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions?dryRun=All', {
      body: envelope('CustomResourceDefinition', crd, 'apiextensions.k8s.io/v1'),
      type: 'application/vnd.kubernetes.protobuf',
    });
    const properties = {
      heat: { type: 'number', default: 1.5, maximum: 2.5, enum: [1.5] },
      pots: { type: 'array', items: { type: 'string', maxLength: 0 }, 'x-kubernetes-list-type': 'set' },
      tags: { type: 'object', additionalProperties: { type: 'string' } },
      rest: { type: 'object', additionalProperties: true },
    };
    expect(body.spec).toEqual({
      group: 'example.com',
      names: { plural: 'kilns', singular: 'kiln', kind: 'Kiln', listKind: 'KilnList' },
      scope: 'Cluster',
      conversion: { strategy: 'None' },
      versions: [
        {
          name: 'v1',
          served: true,
          storage: true,
          schema: { openAPIV3Schema: { type: 'object', properties } },
          subresources: { status: {} },
        },
      ],
    });
  });

  test('keeps any bytes under any key', () => {
    const property = fc.property(fc.oneof(fc.string(), fc.constant('__proto__')), fc.uint8Array(), (key, bytes) => {
      const body = envelope('Secret', message([2, message([1, key], [2, bytes])]));
      const { data } = decodeProtobuf(body, 'io.k8s.api.core.v1.Secret');
      expect(Object.entries(data)).toEqual([[key, Buffer.from(bytes).toString('base64')]]);
    });
    fc.assert(property, { seed: 1 });
  });

  test("may have a newer client's fields while they are empty", async () => {
    expect((await post('secrets', envelope('Secret', message(named, [99, ''], [98, 0])))).code).toBe(201);
    expect((await post('secrets', envelope('Secret', message(named, [99, 'x'])))).body.message).toContain(
      'unknown field "#99"',
    );
  });

  test.each([
    ['does not begin', Buffer.from('{}')],
    ['its kind is "Pod"', envelope('Pod', message(named))],
    ['metadata has the wrong wire type', envelope('Secret', message([1, 7]))],
    ['premature EOF', envelope('Secret', message(named)).subarray(0, -1)],
  ])('is refused with the cause: %s', async (cause, body) => {
    expect((await post('secrets', body)).body).toMatchObject({ code: 400, message: expect.stringContaining(cause) });
  });
});

test('a key that JSON has twice gets a warning, or a refusal under strict validation', async () => {
  const body = '{"metadata": {"name": "a"}, "data": {"k": "\\":", "k": "last"}}';
  const send = (validation, text = body) =>
    api.send('POST', `/api/v1/namespaces/default/configmaps?dryRun=All&fieldValidation=${validation}`, { body: text });
  expect(await send('Strict')).toMatchObject({ code: 400, body: { message: expect.stringContaining('"data.k"') } });
  expect(await send('')).toMatchObject({
    headers: { warning: expect.stringContaining('duplicate field') },
    body: { data: { k: 'last' } },
  });
  expect((await send('Strict', body.replace('"k"', '"j"'))).code).toBe(201);
});
