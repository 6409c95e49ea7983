// The wire format, with the package dns-packet as a second opinion.
import dns from 'dns-packet';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { decode, encode, MAX_TCP_BYTES } from '../../../../src/node/dns/server/message.ts';

const SEED = { seed: 1, numRuns: 300 };

// Few labels, so that names often share a suffix.
const label = fc.constantFrom('a', 'b', 'svc', 'x'.repeat(60));
const name = fc.array(label, { minLength: 1, maxLength: 4 }).map((labels) => labels.join('.'));
const record = (type, data) => fc.record({ type: fc.constant(type), name, ttl: fc.nat(), data });
const anyRecord = fc.oneof(
  record('A', fc.ipV4()),
  record('AAAA', fc.ipV6()),
  record('TXT', fc.string({ maxLength: 200, size: 'max' })),
  ...['CNAME', 'NS', 'PTR', 'DNAME'].map((type) => record(type, name)),
  record('MX', fc.record({ preference: fc.nat(65_535), exchange: name })),
  record('SRV', fc.record({ port: fc.nat(65_535), target: name })),
  record('SOA', fc.record({ mname: name, rname: name, minimum: fc.nat() })),
  record(
    'UNKNOWN_999',
    fc.uint8Array().map((bytes) => Buffer.from(bytes)),
  ),
);
const records = (maxLength) => fc.array(anyRecord, { maxLength, size: 'max' });
const messages = (maxAnswers) =>
  fc
    .record({
      id: fc.nat(65_535),
      questions: fc.tuple(fc.record({ type: fc.constant('A'), name })),
      answers: records(maxAnswers),
      authorities: records(3),
      additionals: records(3),
    })
    .map((packet) => dns.encode(packet));

test('compression loses nothing, also beyond the 16 kB that a pointer can reach', () => {
  const property = fc.property(messages(250), (plain) => {
    const compressed = encode(decode(plain), MAX_TCP_BYTES);
    expect(compressed.length).toBeLessThanOrEqual(plain.length);
    expect(dns.decode(compressed)).toEqual(dns.decode(plain));
    expect(decode(compressed)).toEqual(decode(plain));
  });
  fc.assert(property, { ...SEED, numRuns: 100 });
});

test('a message keeps within its limit, with the first of its answers, and says if any is missing', () => {
  const property = fc.property(messages(12), fc.integer({ min: 512, max: 1232 }), (plain, maxBytes) => {
    const bytes = encode(decode(plain), maxBytes);
    const [whole, cut] = [dns.decode(plain), dns.decode(bytes)];
    const essentials = ({ answers, authorities }) => [...answers, ...authorities];
    expect(bytes.length).toBeLessThanOrEqual(maxBytes);
    expect(essentials(cut)).toEqual(essentials(whole).slice(0, essentials(cut).length));
    expect(cut.flag_tc).toBe(essentials(cut).length < essentials(whole).length);
    expect([[], whole.additionals]).toContainEqual(cut.additionals);
  });
  fc.assert(property, SEED);
});

test('damaged bytes are rejected, or give records that encode and decode to themselves', () => {
  const changes = fc.array(fc.tuple(fc.nat(), fc.oneof(fc.nat(255), fc.constant(0xc0))), {
    minLength: 1,
    maxLength: 3,
  });
  const property = fc.property(messages(3), changes, (plain, damage) => {
    const bytes = encode(decode(plain), MAX_TCP_BYTES);
    for (const [index, value] of damage) bytes[index % bytes.length] = value;
    const message = decode(bytes);
    if (message) expect(decode(encode(message, MAX_TCP_BYTES))).toEqual(message);
  });
  fc.assert(property, { ...SEED, numRuns: 3000 });
});

test.each([
  ['points to itself', [0xc0, 12]],
  ['loops through a label', [1, 97, 0xc0, 12]],
  ['points past the end', [0xc0, 99]],
  ['has a label of a reserved kind', [0x40, 0]],
  ['is too long', [...Array(128).fill([1, 97]).flat(), 0]],
])('a name that %s is rejected', (_, bytes) => {
  expect(decode(Buffer.of(0, 7, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, ...bytes, 0, 1, 0, 1))).toBeUndefined();
});

test("an SRV record's target is not compressed, as RFC 2782 demands", () => {
  const answers = [{ type: 'SRV', name: 'a.test', data: { port: 1, target: 'a.test' } }];
  const bytes = encode(decode(dns.encode({ answers })), 512);
  expect(bytes.subarray(-8).toString()).toBe('\x01a\x04test\0');
});
