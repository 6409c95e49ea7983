// Node.js's own address code, which is libuv's and shares nothing with ours, is the reference.
import { BlockList, isIP, SocketAddress } from 'node:net';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  addressAt,
  bitLength,
  canonicalIp,
  cidr,
  formatCidr,
  formatIp,
  isUnicastRange,
  parseCidr,
  parseIpAddress,
  rangeContains,
  rangeSize,
  rangesOverlap,
} from '../../../src/base/ip.ts';

const check = (...args) => fc.assert(fc.property(...args), { seed: 1, numRuns: 500 });
const hex = (groups) => groups.map((group) => group.toString(16).padStart(4, '0'));
/** Many groups are zero, as their runs decide the spelling. The first is not, which keeps out the forms that embed IPv4. */
const groups = fc
  .tuple(
    fc.integer({ min: 1, max: 0xffff }),
    fc.array(fc.oneof(fc.constant(0), fc.nat(0xffff)), { minLength: 7, maxLength: 7 }),
  )
  .map(([first, rest]) => [first, ...rest]);
const ipv6 = groups.map((each) => hex(each).join(':'));
const addressOf = { IPv4: fc.ipV4(), IPv6: ipv6 };
const rangeOf = (family) => fc.tuple(addressOf[family], fc.nat(bitLength(family)));
const inAnyFamily = (arbitrary) => fc.oneof(arbitrary('IPv4'), arbitrary('IPv6'));

test('every spelling of an IPv6 address has one number, and the canonical form of RFC 5952', () => {
  check(groups, (each) => {
    const full = hex(each).join(':');
    const { address: canonical } = new SocketAddress({ address: full, family: 'ipv6' });
    const dotted = `${full.slice(0, 30)}${[...Buffer.from(hex(each.slice(6)).join(''), 'hex')].join('.')}`;
    for (const text of [full, full.toUpperCase(), canonical, dotted]) {
      expect(parseIpAddress(text)).toEqual({ family: 'IPv6', bits: BigInt(`0x${hex(each).join('')}`) });
      expect(canonicalIp(text)).toBe(canonical);
    }
  });
});

test('any number comes back from its text', () => {
  const address = (family) => fc.bigInt(0n, 2n ** BigInt(bitLength(family)) - 1n).map((bits) => ({ family, bits }));
  check(inAnyFamily(address), (each) => {
    fc.pre(each.bits >> 32n !== 0xffffn);
    expect(parseIpAddress(formatIp(each))).toEqual(each);
  });
});

test('leading zeros are decimal, and a mapped address is IPv4', () => {
  check(fc.ipV4(), (text) => {
    const padded = text.replace(/\d+/g, (byte) => byte.padStart(3, '0'));
    expect([text, padded, `::ffff:${text}`].map(canonicalIp)).toEqual([text, text, text]);
  });
  expect(formatCidr(cidr('::ffff:10.1.2.3/112'))).toBe('10.1.0.0/16');
});

test('damaged text never throws, and is an address only if Node.js agrees', () => {
  const damage = fc.tuple(
    fc.nat(40),
    fc.nat(2),
    fc.constantFrom('', ':', '::', '.', '%1', '/', ' ', '\n', 'g', 'f', '9', ']'),
  );
  check(fc.oneof(fc.ipV4(), fc.ipV6()), damage, (valid, [at, length, inserted]) => {
    const text = valid.slice(0, at) + inserted + valid.slice(at + length);
    const isValid = isIP(/^[\d.]+$/.test(text) ? text.replace(/\b0+(?=\d)/g, '') : text) !== 0 && !text.includes('%');
    expect(parseIpAddress(text) !== undefined, text).toBe(isValid);
    expect(parseCidr(`${text}/8`) !== undefined, text).toBe(isValid);
  });
});

test('a range holds the addresses that share its prefix', () => {
  const near = (family) => fc.tuple(fc.constant(family), rangeOf(family), fc.nat(bitLength(family) - 1));
  check(inAnyFamily(near), ([family, [address, prefix], flipped]) => {
    const other = formatIp({ family, bits: parseIpAddress(address).bits ^ (1n << BigInt(flipped)) });
    const reference = new BlockList();
    reference.addSubnet(address, prefix, family);
    const range = cidr(`${address}/${prefix}`);
    for (const each of [address, other, addressAt(range, 0), addressAt(range, rangeSize(range) - 1n)])
      expect(rangeContains(range, each), each).toBe(reference.check(each, family));
    expect(cidr(formatCidr(range))).toEqual(range);
  });
});

test("two ranges overlap if one holds the other's first address", () => {
  const range = inAnyFamily(rangeOf).map(([address, prefix]) => cidr(`${address}/${prefix % 6}`));
  check(range, range, (a, b) => {
    expect(rangesOverlap(a, b)).toBe(rangeContains(a, formatIp(b)) || rangeContains(b, formatIp(a)));
  });
});

test.each(['10.0.0.0', '10.0.0.0/', '10.0.0.0/33', 'fd00::/129', '10.0.0.0/-1', '/8', '10.0.0.0/8/8', 'fe80::%lo/64'])(
  '%s is not a range',
  (text) => expect(parseCidr(text)).toBeUndefined(),
);

test('a range is unicast only if all of it is', () => {
  const unicast = ['10.0.0.0/8', '100.64.0.0/10', '240.0.0.0/8', 'fd00::/8', '2001:db8::/32'];
  const special = ['0.0.0.0/0', '126.0.0.0/7', '169.254.1.0/24', '239.0.0.0/8', '::/112', 'fe80::/64', 'ff02::/64'];
  expect([...unicast, ...special].filter((text) => isUnicastRange(cidr(text)))).toEqual(unicast);
});
