import dns from 'dns-packet';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { resolve } from '../../../src/node/dns/resolver.ts';
import { Zone } from '../../../src/node/dns/zone.ts';

const ports = [{ name: 'http', port: 80, protocol: 'TCP' }];
const service = (name, spec) => ({ metadata: { name, namespace: 'ns' }, spec });
const slice = (name, endpoints) => ({
  metadata: { namespace: 'ns', labels: { 'kubernetes.io/service-name': name } },
  addressType: 'IPv4',
  ports,
  endpoints,
});
const zone = new Zone(
  [
    service('web', { clusterIP: '10.174.0.20', ports }),
    service('db', { clusterIP: 'None', ports }),
    service('big', { clusterIP: 'None' }),
    service('alias', { type: 'ExternalName', externalName: 'far.test' }),
    service('loop', { type: 'ExternalName', externalName: 'loop.ns.svc.cluster.local' }),
  ],
  [
    slice('db', [
      { addresses: ['10.173.0.2'], hostname: 'db-0' },
      { addresses: ['10.173.0.3'] },
      { addresses: ['10.173.0.4'], conditions: { ready: false } },
    ]),
    slice(
      'big',
      Array.from({ length: 100 }, (_, index) => ({ addresses: [`10.173.1.${index}`] })),
    ),
  ],
);
async function forward(query) {
  const { id, questions } = dns.decode(query);
  if (questions[0].name !== 'far.test') return undefined;
  return dns.encode({ type: 'response', id, questions, answers: [{ type: 'A', name: 'far.test', data: '192.0.2.9' }] });
}
const sources = { zone: () => zone, forward };
const queryFor = (type, name) =>
  dns.encode({ type: 'query', id: 7, questions: [{ type, name: name.replace('~', '.ns.svc.cluster.local') }] });
const ask = async (type, name, transport = 'udp') =>
  dns.decode(await resolve(queryFor(type, name), transport, sources));

test.each([
  ['A', 'web~', 'NOERROR', ['10.174.0.20']],
  ['A', 'WeB~', 'NOERROR', ['10.174.0.20']],
  ['AAAA', 'web~', 'NOERROR', []],
  ['A', 'ns.svc.cluster.local', 'NOERROR', []],
  ['A', 'absent~', 'NXDOMAIN', []],
  ['A', 'db~', 'NOERROR', ['10.173.0.2', '10.173.0.3']],
  ['A', 'db-0.db~', 'NOERROR', ['10.173.0.2']],
  ['A', '10-173-0-4.db~', 'NXDOMAIN', []],
  ['A', '10-0-0-1.ns.pod.cluster.local', 'NOERROR', ['10.0.0.1']],
  ['SRV', '_http._tcp.web~', 'NOERROR', ['web.ns.svc.cluster.local:80']],
  ['SRV', '_http._tcp.db~', 'NOERROR', ['10-173-0-3.db.ns.svc.cluster.local:80', 'db-0.db.ns.svc.cluster.local:80']],
  ['PTR', '20.0.174.10.in-addr.arpa', 'NOERROR', ['web.ns.svc.cluster.local']],
  ['A', 'alias~', 'NOERROR', ['192.0.2.9', 'far.test']],
  ['A', 'far.test', 'NOERROR', ['192.0.2.9']],
  ['A', 'silent.test', 'SERVFAIL', []],
])('%s %s gives %s', async (type, name, rcode, values) => {
  const reply = await ask(type, name);
  expect(reply).toMatchObject({ id: 7, rcode });
  expect(reply.answers.map(({ data }) => (data.target ? `${data.target}:${data.port}` : data)).sort()).toEqual(values);
});

test('a loop of aliases ends', async () => {
  expect((await ask('A', 'loop~')).rcode).toBe('SERVFAIL');
});

test('an answer that is too large for UDP says so, and is whole over TCP', async () => {
  expect((await resolve(queryFor('A', 'big~'), 'udp', sources)).length).toBeLessThanOrEqual(512);
  expect((await ask('A', 'big~')).flag_tc).toBe(true);
  expect((await ask('A', 'big~', 'tcp')).answers).toHaveLength(100);
});

test('a damaged query gets a reply with its ID, or none', async () => {
  const changes = fc.array(fc.tuple(fc.nat(60), fc.nat(255)), { maxLength: 4 });
  const property = fc.asyncProperty(changes, fc.nat(60), async (bytes, cut) => {
    const query = queryFor('SRV', '_http._tcp.db~');
    for (const [index, value] of bytes) query[index] = value;
    const reply = await resolve(query.subarray(0, 70 - cut / 2), 'udp', { ...sources, forward: async () => undefined });
    expect((reply ?? query).readUInt16BE()).toBe(query.readUInt16BE());
  });
  await fc.assert(property, { seed: 1, numRuns: 2000 });
});
