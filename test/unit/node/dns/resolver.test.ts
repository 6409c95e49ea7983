import dns from 'dns-packet';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { apexRecords, serviceRecords } from '../../../../src/node/dns/records.ts';
import { decode, emptyAnswer, RCODE, toName } from '../../../../src/node/dns/server/message.ts';
import { Resolver } from '../../../../src/node/dns/server/resolver.ts';
import { Zone } from '../../../../src/node/dns/server/zone.ts';

const ports = [{ name: 'http', port: 80, protocol: 'TCP' }];
const recordsOf = (name, spec, ...slices) => [
  name,
  serviceRecords(
    { metadata: { name, namespace: 'ns' }, spec },
    slices.map((endpoints) => ({ ports, endpoints })),
  ),
];
const members = (count) => Array.from({ length: count }, (_, index) => ({ addresses: [`10.173.1.${index}`] }));
const zoneOf = (owners) => {
  const zone = new Zone();
  zone.update({ isComplete: true, owners });
  return zone;
};
const zone = zoneOf([
  ['', apexRecords(['10.174.0.10'])],
  recordsOf('web', { clusterIP: '10.174.0.20', ports }),
  recordsOf('dual', { clusterIP: '10.174.0.21', clusterIPs: ['10.174.0.21', 'fd00::21'], ports }),
  recordsOf('own', { clusterIP: '10.174.0.1' }, [{ addresses: ['10.174.0.1'] }]),
  recordsOf(
    'db',
    { clusterIP: 'None', ports },
    [
      { addresses: ['10.173.0.2'], hostname: 'db-0' },
      { addresses: ['10.173.0.3'] },
      { addresses: ['10.173.0.4'], conditions: { ready: false } },
    ],
    [{ addresses: ['10.173.0.3'] }],
    [{ addresses: ['fd01::2'], hostname: 'db-0' }],
  ),
  recordsOf('six', { clusterIP: 'None' }, [{ addresses: ['fd01:0::3'] }, { addresses: ['fd02::'] }]),
  // It must not take over the outside's far.test.
  [
    'test/far',
    serviceRecords({ metadata: { name: 'far', namespace: 'test' }, spec: { clusterIP: '10.174.0.22' } }, []),
  ],
  recordsOf('twenty', { clusterIP: 'None' }, members(20)),
  recordsOf('big', { clusterIP: 'None' }, members(100)),
  recordsOf('alias', { type: 'ExternalName', externalName: 'far.test.' }),
  recordsOf('near', { type: 'ExternalName', externalName: 'web.ns.svc.cluster.local' }),
  recordsOf('lost', { type: 'ExternalName', externalName: 'silent.test' }),
  recordsOf('long', { type: 'ExternalName', externalName: `${'x'.repeat(64)}.test` }),
  recordsOf('loop', { type: 'ExternalName', externalName: 'loop.ns.svc.cluster.local' }),
]);
const FAR = decode(dns.encode({ answers: [{ type: 'A', name: 'far.test', data: '192.0.2.9' }] }));
const resolver = new Resolver(zone, {
  lookUp: async (name) => (name === toName('far.test') ? FAR : emptyAnswer(RCODE.SERVFAIL)),
});
const expand = (text) => text.replace('~', '.ns.svc.cluster.local');
const queryFor = (type, name, more) =>
  dns.encode({ type: 'query', id: 7, questions: [{ type, name: expand(name) }], ...more });
const resolve = (query, protocol = 'udp') => resolver.resolve(query, protocol, 'client');
const ask = async (type, name, { protocol, ...more } = {}) =>
  dns.decode(await resolve(queryFor(type, name, more), protocol));
const edns = (fields) => ({ additionals: [{ type: 'OPT', name: '.', udpPayloadSize: 4096, ...fields }] });
const valuesOf = (records) =>
  records.map(({ data }) => (data.target ? `${data.target}:${data.port}` : `${data}`)).sort();

test.each([
  ['A', 'web~', 'NOERROR', ['10.174.0.20']],
  ['AAAA', 'web~', 'NOERROR', []],
  ['A', 'dual~', 'NOERROR', ['10.174.0.21']],
  ['AAAA', 'dual~', 'NOERROR', ['fd00::21']],
  ['A', 'ns.svc.cluster.local', 'NOERROR', []],
  ['A', 'absent~', 'NXDOMAIN', []],
  ['A', 'db~', 'NOERROR', ['10.173.0.2', '10.173.0.3']],
  ['A', 'db-0.db~', 'NOERROR', ['10.173.0.2']],
  ['AAAA', 'db-0.db~', 'NOERROR', ['fd01::2']],
  ['A', '10-173-0-4.db~', 'NXDOMAIN', []],
  ['AAAA', 'fd01--3.six~', 'NOERROR', ['fd01::3']],
  ['AAAA', 'fd02--0.six~', 'NOERROR', ['fd02::']],
  ['A', '10-0-0-1.ns.pod.cluster.local', 'NOERROR', ['10.0.0.1']],
  ['AAAA', '10-0-0-1.ns.pod.cluster.local', 'NOERROR', []],
  ['AAAA', 'fd01--a-b.ns.pod.cluster.local', 'NOERROR', ['fd01::a:b']],
  ['A', 'ns.pod.cluster.local', 'NOERROR', []],
  ['A', '10-0-0-256.ns.pod.cluster.local', 'NXDOMAIN', []],
  ['SRV', '_http._tcp.web~', 'NOERROR', ['web~:80']],
  ['SRV', '_http._tcp.dual~', 'NOERROR', ['dual~:80']],
  ['SRV', '_http._tcp.db~', 'NOERROR', ['10-173-0-3.db~:80', 'db-0.db~:80']],
  ['PTR', '20.0.174.10.in-addr.arpa', 'NOERROR', ['web~']],
  ['PTR', '1.0.174.10.in-addr.arpa', 'NOERROR', ['own~']],
  ['PTR', `1.2.${'0.'.repeat(28)}d.f.ip6.arpa`, 'NOERROR', ['dual~']],
  ['TXT', 'dns-version.cluster.local', 'NOERROR', ['1.1.0']],
  ['NS', 'cluster.local', 'NOERROR', ['ns.dns.cluster.local']],
  ['A', 'alias~', 'NOERROR', ['192.0.2.9', 'far.test']],
  ['CNAME', 'alias~', 'NOERROR', ['far.test']],
  ['A', 'near~', 'NOERROR', ['10.174.0.20', 'web~']],
  ['A', 'lost~', 'NOERROR', ['silent.test']],
  ['A', 'long~', 'NXDOMAIN', []],
  ['A', 'loop~', 'SERVFAIL', []],
  ['A', 'far.test', 'NOERROR', ['192.0.2.9']],
  ['A', 'web.ns', 'NOERROR', ['10.174.0.20', 'web~']],
  ['AAAA', 'web.ns', 'NOERROR', ['web~']],
  ['A', 'db-0.db.ns.svc', 'NOERROR', ['10.173.0.2', 'db-0.db~']],
  ['A', 'alias.ns', 'NOERROR', ['192.0.2.9', 'alias~', 'far.test']],
  ['A', 'absent.ns', 'SERVFAIL', []],
  ['A', 'web.xcluster.local', 'SERVFAIL', []],
  ['A', 'web\x07cluster.local', 'SERVFAIL', []],
])('%s %s gives %s', async (type, name, rcode, values) => {
  const reply = await ask(type, name);
  expect(reply).toMatchObject({ id: 7, rcode });
  expect(valuesOf(reply.answers)).toEqual(values.map(expand));
});

test("a reply keeps the client's spelling", async () => {
  for (const name of ['WeB~', 'FaR.tEsT']) {
    const spelled = [{ name: expand(name) }];
    expect(await ask('A', name)).toMatchObject({ questions: spelled, answers: spelled });
  }
});

test("a negative answer says how long it holds, and SRV records come with their targets' addresses", async () => {
  expect((await ask('A', 'absent~')).authorities).toMatchObject([{ type: 'SOA', ttl: 5, data: { minimum: 5 } }]);
  expect(valuesOf((await ask('SRV', 'db~')).additionals)).toEqual(['10.173.0.2', '10.173.0.3', 'fd01::2']);
});

test('each address comes first now and then, and an alias always before its target', async () => {
  const replies = await Promise.all(Array.from({ length: 60 }, () => ask('A', 'db~')));
  expect(new Set(replies.map(({ answers }) => answers[0].data)).size).toBe(2);
  for (let round = 0; round < 20; round++) expect((await ask('A', 'near~')).answers[0].type).toBe('CNAME');
});

test('an answer that is too large for UDP says so, carries what fits, and is whole over TCP', async () => {
  const summary = async (...args) => {
    const { flag_tc: isTruncated, answers } = await ask('A', ...args);
    return [isTruncated, answers.length];
  };
  expect(await summary('twenty~')).toEqual([false, 20]);
  expect(await summary('big~')).toEqual([true, 29]);
  expect(await summary('big~', edns())).toEqual([true, 73]);
  expect(await summary('big~', { protocol: 'tcp' })).toEqual([false, 100]);
});

test('what the server does not support gets its response code', async () => {
  const question = { type: 'A', name: 'far.test' };
  expect((await ask('A', 'web~', { flags: 5 << 11 })).rcode).toBe('NOTIMP');
  expect((await ask('A', 'web~', { questions: [question, question] })).rcode).toBe('FORMERR');
  expect((await ask('A', 'web~', { questions: [{ ...question, class: 'CH' }] })).rcode).toBe('REFUSED');
  expect((await ask('A', 'web~', edns({ ednsVersion: 1 }))).additionals).toMatchObject([{ extendedRcode: 1 }]);
  expect(resolve(queryFor('A', 'web~', { type: 'response' }))).toBeUndefined();
});

test('a damaged query gets a reply with its ID, or none', async () => {
  const changes = fc.array(fc.tuple(fc.nat(60), fc.nat(255)), { maxLength: 4 });
  const property = fc.asyncProperty(changes, fc.nat(60), async (bytes, cut) => {
    const query = queryFor('SRV', '_http._tcp.db~', edns());
    for (const [index, value] of bytes) query[index] = value;
    const reply = await resolve(query.subarray(0, 80 - cut / 2));
    expect(reply ? decode(reply).id : query.readUInt16BE()).toBe(query.readUInt16BE());
  });
  await fc.assert(property, { seed: 1, numRuns: 2000 });
});

test('a repeated query gets its own ID, and the records as they are after an update', () => {
  const changing = zoneOf([]);
  const own = new Resolver(changing, {});
  const reply = (id) => dns.decode(own.resolve(queryFor('A', 'web~', { id }), 'udp', 'client'));
  expect([reply(1), reply(2)]).toMatchObject([1, 2].map((id) => ({ id, rcode: 'NXDOMAIN' })));
  changing.update({ isComplete: false, owners: [recordsOf('web', { clusterIP: '10.174.0.20' })] });
  expect(reply(3)).toMatchObject({ id: 3, answers: [{ data: '10.174.0.20' }] });
});

test('a series of updates gives the same zone as the last state at once', () => {
  const change = fc.tuple(fc.constantFrom('a', 'b', 'c'), fc.nat(3));
  const toOwner = ([name, count]) => recordsOf(name, { clusterIP: 'None' }, members(count));
  const names = ['ns.svc.cluster.local', 'a~', '_tcp.a~', '10-173-1-1.b~', 'c~', '0.1.173.10.in-addr.arpa'];
  const view = (each) =>
    names.map((name) =>
      each
        .find(toName(expand(name)))
        ?.map(({ data }) => data)
        .sort(),
    );
  const property = fc.property(fc.array(change), (changes) => {
    const updated = zoneOf([]);
    for (const each of changes) updated.update({ isComplete: false, owners: [toOwner(each)] });
    expect(view(updated)).toEqual(view(zoneOf([...new Map(changes)].map(toOwner))));
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
