import { once } from 'node:events';
import { request } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import { BinaryReader } from '@bufbuild/protobuf/wire';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startApi } from '../../support/api.ts';
import { PUBLISHED_CRD } from '../../support/published-crd.ts';

const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
const PROTOBUF = 'application/com.github.proto-openapi.spec.v2@v1.0+protobuf';

let api;
beforeAll(async () => {
  api = await startApi();
  await api.send('POST', CRDS, { body: PUBLISHED_CRD });
});
afterAll(async () => {
  await api.close();
  expect(api.loggedErrors).toEqual([]);
});

async function get(path, headers) {
  const [response] = await once(request({ socketPath: `${api.root}/api.sock`, path, headers }).end(), 'response');
  return { code: response.statusCode, headers: response.headers, bytes: await buffer(response) };
}

test('every document holds all that it refers to', async () => {
  const { paths } = (await api.send('GET', '/openapi/v3')).body;
  expect(Object.keys(paths)).toEqual(expect.arrayContaining(['api/v1', 'apis/apps/v1', 'apis/example.org/v2']));
  for (const path of ['/openapi/v2', ...Object.values(paths).map(({ serverRelativeURL }) => serverRelativeURL)]) {
    const { body, text } = await api.send('GET', path);
    const names = [...text.matchAll(/"\$ref":"#\/(?:definitions|components\/schemas)\/(.*?)"/g)].map(
      ([, name]) => name,
    );
    expect(names.length).toBe(text.split('"$ref":"').length - 1);
    expect(names.filter((name) => !(body.definitions ?? body.components.schemas)[name])).toEqual([]);
  }
  expect((await api.send('GET', '/openapi/v3/apis/example.org/v3')).code).toBe(404);
});

test('version 2 leaves untyped what it could only describe too strictly', async () => {
  const { definitions } = (await api.send('GET', '/openapi/v2')).body;
  const { properties, required, oneOf } = definitions['org.example.v1.Oven'].properties.spec;
  expect({ required, oneOf }).toEqual({ required: ['fuel'] });
  expect(properties.door).toEqual({});
  expect(properties.notes).toEqual({ 'x-kubernetes-preserve-unknown-fields': true });
  expect(properties.fuel).toEqual({ type: 'string', description: 'What burns.', enum: ['wood', 'gas'] });
  expect(definitions['org.example.v2.Oven'].properties).toBeUndefined();
});

test('the protobuf form has the same paths and definitions', async () => {
  const fields = (bytes, wanted) => {
    const found = [];
    for (const reader = new BinaryReader(bytes); reader.pos < reader.len;) {
      const [[number], value] = [reader.tag(), reader.bytes()];
      if (number === wanted) found.push(value);
    }
    return found;
  };
  const { bytes, headers } = await get('/openapi/v2', { accept: PROTOBUF });
  const keysOf = (map, entry) =>
    fields(fields(bytes, map)[0], entry).map((each) => `${Buffer.from(fields(each, 1)[0])}`);
  const { paths, definitions } = (await api.send('GET', '/openapi/v2')).body;
  expect(headers['content-type']).toBe(PROTOBUF.replace('@', '.'));
  expect(keysOf(8, 2)).toEqual(Object.keys(paths));
  expect(keysOf(9, 1)).toEqual(Object.keys(definitions));
  expect((await get('/openapi/v3/api/v1', { accept: PROTOBUF })).code).toBe(406);
});

test.each(['/openapi/v2', '/openapi/v3/apis/example.org/v1'])(
  '%s is sent again only if it has changed',
  async (path) => {
    const plain = await get(path);
    expect(gunzipSync((await get(path, { 'accept-encoding': 'gzip' })).bytes).equals(plain.bytes)).toBe(true);
    const cached = { 'if-none-match': plain.headers.etag };
    expect((await get(path, cached)).code).toBe(304);
    const body = [{ op: 'replace', path: '/spec/versions/0/schema/openAPIV3Schema/description', value: `For ${path}` }];
    await api.send('PATCH', `${CRDS}/ovens.example.org`, { body, type: 'application/json-patch+json' });
    expect(`${(await get(path, cached)).bytes}`).toContain(`For ${path}`);
  },
);
