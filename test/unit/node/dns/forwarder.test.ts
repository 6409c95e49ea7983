import { once } from 'node:events';
import { createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import dns from 'dns-packet';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Cache } from '../../../../src/node/dns/server/cache.ts';
import { FairQueue } from '../../../../src/node/dns/server/fair-queue.ts';
import { Forwarder } from '../../../../src/node/dns/server/forwarder.ts';
import { decode, TYPE } from '../../../../src/node/dns/server/message.ts';
import { Resolver } from '../../../../src/node/dns/server/resolver.ts';
import { Zone } from '../../../../src/node/dns/server/zone.ts';
import { addressAnswer, startResolver } from '../../../support/dns.ts';

const [SERVFAIL, NXDOMAIN] = [2, 3];
const soa = (ttl, minimum) => [{ type: 'SOA', name: 'test', ttl, data: { mname: 'a.test', rname: 'b.test', minimum } }];

async function upstream(respond) {
  const server = await startResolver(respond);
  onTestFinished(server.close);
  return server;
}

/** Returns a function that asks through a forwarder. `servers` may change later. */
function forwardingTo(servers) {
  const upstreams = () => servers.map(({ address, port }) => ({ address, port }));
  const resolver = new Resolver(new Zone(), new Forwarder(upstreams));
  return async (name, { client = 'client', ...more } = {}) =>
    dns.decode(await resolver.resolve(dns.encode({ questions: [{ type: 'A', name }], ...more }), 'tcp', client));
}

/** Stops the monotonic clock, and returns a function that moves it on. */
function takeClock() {
  vi.useFakeTimers({ toFake: ['performance'] });
  onTestFinished(() => vi.useRealTimers());
  return (seconds) => vi.advanceTimersByTime(seconds * 1000);
}

test('an answer is cached with its TTL counted down, whatever the case of the name', async () => {
  const pass = takeClock();
  const server = await upstream(({ name }) => addressAnswer(name, '192.0.2.1', 30));
  const ask = forwardingTo([server]);
  await Promise.all([ask('a.test'), ask('a.test')]);
  pass(10);
  expect((await ask('A.test')).answers).toMatchObject([{ name: 'A.test', ttl: 20, data: '192.0.2.1' }]);
  expect(server.asked).toHaveLength(1);
  pass(20);
  expect((await ask('a.test')).answers).toMatchObject([{ ttl: 30 }]);
  await ask('a.test', { flags: dns.CHECKING_DISABLED });
  expect(server.asked).toHaveLength(3);
});

test.each([
  ['a missing name', { flags: NXDOMAIN, authorities: soa(60, 20) }, 20],
  ['a missing type', { authorities: soa(10, 20) }, 10],
  [
    'an alias of a missing type',
    { answers: [{ type: 'CNAME', name: 'a', ttl: 60, data: 'b' }], authorities: soa(60, 9) },
    9,
  ],
  ['a negative answer with no SOA record', { flags: NXDOMAIN }, 0],
  ['a failure', { flags: SERVFAIL, authorities: soa(60, 20) }, 0],
  ['a truncated answer', { flags: dns.TRUNCATED_RESPONSE, ...addressAnswer('a', '192.0.2.1') }, 0],
  ['a TTL of a week', addressAnswer('a', '192.0.2.1', 604_800), 3600],
  ['a TTL with its highest bit set', addressAnswer('a', '192.0.2.1', 2 ** 31), 0],
])('%s is cached for its time', (_, fields, seconds) => {
  const cache = new Cache(10_000);
  cache.set('key', TYPE.A, decode(dns.encode(fields)), 0);
  expect(cache.get('key', Math.max(0, seconds * 1000 - 1)) !== undefined).toBe(seconds > 0);
  expect(cache.get('key', seconds * 1000)).toBeUndefined();
});

test('a stream of new names stays within the limit, and leaves a name that is in use', () => {
  const cache = new Cache(10_000);
  const answer = decode(dns.encode(addressAnswer('a', '192.0.2.1')));
  const keys = Array.from({ length: 1000 }, (_, index) => `${index}`);
  for (const key of keys) {
    cache.set(key, TYPE.A, answer, 0);
    expect(cache.get('0', 0)).toBeDefined();
  }
  expect(keys.filter((key) => cache.get(key, 0)).length).toBeLessThan(30);
});

test('a reply to another question is ignored, and a record for another name answers nothing', async () => {
  const server = await upstream(({ name }) => {
    const wrong = addressAnswer(name, '203.0.113.1');
    return [
      { ...wrong, type: 'query' },
      { ...wrong, questions: [{ type: 'A', name: 'other.test' }] },
      { ...wrong, questions: [{ type: 'AAAA', name }] },
      { ...wrong, questions: [] },
      ...(name === 'id.test' ? [{ ...wrong, id: 0 }] : []),
      { ...addressAnswer(name, '192.0.2.1'), additionals: addressAnswer('b.test', '203.0.113.1').answers },
    ];
  });
  const ask = forwardingTo([server]);
  for (const name of ['id.test', 'id.test', 'b.test'])
    expect((await ask(name)).answers).toMatchObject([{ data: '192.0.2.1' }]);
});

test('a server that is down or fails is passed over, and a change of the servers empties the cache', async () => {
  const pass = takeClock();
  const down = await startResolver(() => []);
  const failing = await upstream(() => ({ flags: SERVFAIL }));
  const [old, next] = await Promise.all(
    ['192.0.2.1', '192.0.2.2'].map((ip) => upstream(({ name }) => addressAnswer(name, ip))),
  );
  down.close();
  const servers = [down, failing, old];
  const ask = forwardingTo(servers);
  expect((await ask('a.test')).answers).toMatchObject([{ data: '192.0.2.1' }]);
  servers.splice(0, 3, next);
  pass(2);
  expect((await ask('a.test')).answers).toMatchObject([{ data: '192.0.2.2' }]);
});

test('a lost datagram is sent again, before the next server is asked', async () => {
  const lossy = await upstream(({ name }) => (lossy.asked.length === 1 ? [] : addressAnswer(name, '192.0.2.1')));
  const ask = forwardingTo([lossy, await upstream(() => ({ flags: NXDOMAIN }))]);
  expect((await ask('a.test')).answers).toMatchObject([{ data: '192.0.2.1' }]);
});

test('the last server may be slow', async () => {
  const ask = forwardingTo([await upstream(({ name }) => sleep(2200, addressAnswer(name, '192.0.2.1')))]);
  expect((await ask('a.test')).answers).toMatchObject([{ data: '192.0.2.1' }]);
});

test('a silent server is waited for only briefly, until it answers again', async () => {
  const first = await upstream(({ name }) => {
    const answer = addressAnswer(name, '192.0.2.1');
    return name === 'lost.test' ? [] : name.startsWith('slow') ? sleep(600, answer) : answer;
  });
  const ask = forwardingTo([first, await upstream(({ name }) => addressAnswer(name, '192.0.2.2'))]);
  const answers = [];
  for (const name of ['lost', 'slow1', 'quick', 'slow2']) answers.push((await ask(`${name}.test`)).answers[0].data);
  expect(answers).toEqual(['192.0.2.2', '192.0.2.2', '192.0.2.1', '192.0.2.1']);
});

test('a truncated answer is fetched again over TCP, and passed on as it is if that fails', async () => {
  const server = await upstream(({ name }) => ({ flags: dns.TRUNCATED_RESPONSE, ...addressAnswer(name, '192.0.2.1') }));
  const ask = forwardingTo([server]);
  expect(await ask('a.test')).toMatchObject({ flag_tc: true, answers: [{ data: '192.0.2.1' }] });
  const tcp = createServer((socket) =>
    socket.on('data', (query) =>
      socket.end(
        dns.streamEncode({ ...dns.streamDecode(query), type: 'response', ...addressAnswer('a.test', '192.0.2.2') }),
      ),
    ),
  );
  onTestFinished(() => tcp.close());
  await once(tcp.listen(server.port, server.address), 'listening');
  expect(await ask('a.test')).toMatchObject({ flag_tc: false, answers: [{ data: '192.0.2.2' }] });
});

test("one client's waiting queries leave room for another's", async () => {
  const ask = forwardingTo([await upstream(({ name }) => addressAnswer(name, '192.0.2.1'))]);
  const flood = Array.from({ length: 2000 }, () => ask('a.test', { client: 'noisy' }));
  expect((await ask('b.test', { client: 'quiet' })).rcode).toBe('NOERROR');
  expect((await Promise.all(flood)).filter(({ rcode }) => rcode === 'NOERROR')).toHaveLength(500);
  expect((await ask('c.test', { client: 'noisy' })).rcode).toBe('NOERROR');
});

test("a flood of datagrams overflows its sender's share of the queue, and delays nobody else", async () => {
  const [queue, served] = [new FairQueue(100), []];
  for (const client of [...Array(1000).fill('noisy'), 'quiet']) queue.add(client, () => served.push(client));
  await vi.waitUntil(() => queue.isEmpty);
  expect(served).toEqual(['noisy', 'quiet', ...Array(49).fill('noisy')]);
});
