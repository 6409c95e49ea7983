// The protocol, with a provider that has nothing to do with Pods, and with the gRPC library as its client.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { promisify } from 'node:util';
import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { Client, credentials, status } from '@grpc/grpc-js';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { createMethods } from '../../../../src/addons/terraform/plugin/handlers.ts';
import { listen } from '../../../../src/addons/terraform/plugin/serve.ts';
import { Provider } from '../../../../src/addons/terraform/plugin/tfplugin.gen.ts';
import { decodeValue, encodeValue, UNKNOWN } from '../../../../src/addons/terraform/plugin/values.ts';
import { issueCertificate } from '../../../../src/base/x509.ts';
import { LxpodError } from '../../../../src/base/errors.ts';

const text = { type: 'string', mode: 'optional' };
const note = {
  version: 2,
  schema: { attributes: { title: text, body: text }, blocks: { tag: { count: 'any', attributes: { name: text } } } },
  plan: ({ config }) => ({ values: config }),
  delete() {
    throw new LxpodError('failed', 'it is \x1b[31mlocked', { hint: 'Unlock it.' });
  },
};
const directory = mkdtempSync(`${tmpdir()}/lxpod-plugin-`);
const newIdentity = () => issueCertificate({ subject: 'CN=localhost', dnsNames: ['localhost'] });
const terraform = newIdentity();
let server, authority, client;

function clientAs(identity) {
  const own = identity ? [identity.key, identity.cert].map((pem) => Buffer.from(pem)) : [];
  return new Client(`unix:${directory}/sock`, credentials.createSsl(authority, ...own), {
    'grpc.enable_http_proxy': 0,
  });
}

beforeAll(async () => {
  const methods = createMethods({ schema: {}, resources: { note, memo: note, other: { ...note } }, dataSources: {} });
  const started = await listen(methods, {
    socket: `${directory}/sock`,
    clientCertificate: terraform.cert,
  });
  server = started.server;
  const base64 = Buffer.from(started.certificate, 'base64').toString('base64');
  authority = Buffer.from(`-----BEGIN CERTIFICATE-----\n${base64}\n-----END CERTIFICATE-----\n`);
  client = clientAs(terraform);
});
afterAll(() => {
  client.close();
  server.close();
  rmSync(directory, { recursive: true });
});

async function call(name, request, { as = client, path = Provider.method[name].name } = {}) {
  const { input, output } = Provider.method[name];
  const reply = await promisify(as.makeUnaryRequest.bind(as))(
    `/tfplugin6.Provider/${path}`,
    (message) => Buffer.from(toBinary(input, create(input, message))),
    (bytes) => fromBinary(output, bytes),
    request,
  );
  const said = reply.diagnostics.map(({ summary, detail }) => `${summary}. ${detail}`.trim());
  return { ...reply, said, values: reply.state && decodeValue(reply.state.msgpack) };
}

const packed = (values) => ({ msgpack: encodeValue(values) });
const stored = (version, json) => ({ type: 'note', version, state: { json: Buffer.from(JSON.stringify(json)) } });

test('values arrive intact, also if large, unknown, or starting with a byte order mark', async () => {
  const values = { title: `\uFEFF${'é'.repeat(500_000)}`, body: UNKNOWN, tag: [] };
  const reply = await call('planResourceChange', { type: 'note', config: packed(values) });
  expect(reply.values.title === values.title).toBe(true);
  expect(encodeValue(reply.values.body)).toEqual(encodeValue(UNKNOWN));
});

test('a failed change is a diagnostic with control characters escaped, and the prior state stays', async () => {
  const [values, notes] = [{ title: 'a' }, Buffer.from('{"a":1}')];
  const reply = await call('applyResourceChange', { type: 'note', prior: packed(values), private: notes });
  expect(reply).toMatchObject({ values, said: ['it is \\x1b[31mlocked. Unlock it.'] });
  expect(Buffer.from(reply.private)).toEqual(notes);
});

test('an earlier state is fitted to the schema, and a later one is refused', async () => {
  const old = { title: 'a', body: ['b'], gone: 1, tag: [{}] };
  expect(await call('upgradeResourceState', stored(0n, old))).toMatchObject({
    said: [],
    values: expect.toSatisfy((values) => JSON.stringify(values) === '{"title":"a","body":null,"tag":[{"name":null}]}'),
  });
  expect(await call('upgradeResourceState', stored(3n, old))).toMatchObject({
    values: undefined,
    said: [expect.stringContaining('the state has version 3; this provider reads up to 2')],
  });
});

test('state moves only between the names of one resource', async () => {
  const move = (sourceType) => call('moveResourceState', { ...stored(2n, { title: 'a' }), sourceType });
  expect(await move('memo')).toMatchObject({ said: [], values: { title: 'a' } });
  expect(await move('other')).toMatchObject({ said: ['a other cannot become a note.'] });
});

test('a call of a later protocol is unimplemented', async () => {
  await expect(call('getProviderSchema', {}, { path: 'GetFunctions' })).rejects.toMatchObject({
    code: status.UNIMPLEMENTED,
  });
});

test.each([
  ['no', undefined],
  ['another', newIdentity()],
])('a client with %s certificate gets no answer', async (_, identity) => {
  const as = clientAs(identity);
  await expect(call('getProviderSchema', {}, { as })).rejects.toMatchObject({ code: status.UNAVAILABLE });
  as.close();
});
