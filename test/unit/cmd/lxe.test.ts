import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dump } from 'js-yaml';
import { stringify } from 'smol-toml';
import { afterAll, expect, test } from 'vitest';
import { parseBridgeRange } from '../../../src/cmd/lxe/bridge.ts';
import { findFreeAddress } from '../../../src/cmd/lxe/bridge-network.ts';
import { toConfigFile, resolveSettings } from '../../../src/cmd/lxe/settings.ts';

const directory = mkdtempSync(`${tmpdir()}/lxe-`);
afterAll(() => rmSync(directory, { recursive: true }));

function resolve({ name = 'lxe.yaml', content = '', flags, env = {} }) {
  writeFileSync(`${directory}/${name}`, content);
  return resolveSettings({ config: `${directory}/${name}`, ...flags }, env);
}

test("the defaults are LXE's", async () => {
  const settings = {
    socket: '/run/lxe.sock',
    'bridge-name': 'lxdbr0',
    'lxd-profiles': ['default'],
    'network-plugin': 'bridge',
  };
  expect(await resolve({})).toMatchObject({ settings, notices: [] });
});

test('a flag overrides a variable, and a variable, even an empty one, overrides the file', async () => {
  const { settings } = await resolve({
    content: 'socket: /file\nlxd: {socket: /file, profiles: [file]}\nbridge: {name: file}',
    env: { SOCKET: '/env', LXD_SOCKET: '/env', LXD_PROFILES: '' },
    flags: { socket: '/flag' },
  });
  expect(settings).toMatchObject({ socket: '/flag', 'lxd-socket': '/env', 'lxd-profiles': [], 'bridge-name': 'file' });
});

const NESTED = 'bridge:\n  dhcp:\n    range: 10.9.0.0/24\nlxd:\n  profiles:\n    - a\n    - b\n';

test.each([
  ['nested', 'lxe.yaml', NESTED],
  ['saved on Windows', 'lxe.YML', `\uFEFF---\r\n${NESTED.replaceAll('\n', '\r\n')}`],
  ['in UTF-16', 'lxe.yaml', Buffer.from(`\uFEFF${NESTED}`, 'utf16le')],
  ['flat, in another case', 'lxe.yaml', 'Bridge-DHCP-Range: "10.9.0.0/24"\nlxd-profiles: a, b\nlog:\n'],
  ['as JSON', 'lxe.json', '{\n\t"bridge": {"dhcp-range": "10.9.0.0/24"},\n\t"lxd": {"profiles": "a b"}\n}'],
  ['as TOML', 'lxe.toml', '\uFEFF[bridge.dhcp]\r\nrange = "10.9.0.0/24"\r\n[lxd]\r\nprofiles = ["a", "b"]'],
])('a file that is %s gives the same settings', async (_how, name, content) => {
  const settings = { 'bridge-dhcp-range': '10.9.0.0/24', 'lxd-profiles': ['a', 'b'] };
  expect(await resolve({ name, content })).toMatchObject({ settings, notices: [] });
});

test.each([
  ['lxe.yaml', dump],
  ['lxe.json', JSON.stringify],
  ['lxe.toml', stringify],
])('what `config show` prints reads back from %s', async (name, write) => {
  const { settings } = await resolve({ content: NESTED, env: { ALLOW_NESTING: 'T' } });
  expect(await resolve({ name, content: write(toConfigFile(settings)) })).toEqual({ settings, notices: [] });
});

test.each([
  [{ content: 'log:\n  level: loud' }, /lxe.yaml:2: log.level: "loud" is not one of panic, /],
  [{ content: 'log-level: info\nlog: {level: debug}' }, /lxe.yaml:2: log.level is set twice/],
  [{ content: 'socket: [a]' }, /lxe.yaml:1: socket: expected a single value/],
  [{ content: 'socket=/run/a' }, /lxe.yaml:1: expected lines of the form "key: value"/],
  [{ name: 'lxe.toml', content: '\nsocket = /run' }, /lxe.toml:2: /],
  [{ name: 'lxe.ini' }, /lxe.ini: the configuration must be a .yaml, .json or .toml file/],
  [{ flags: { config: `${directory}/none.yaml` } }, /none.yaml: can't read it: no such file/],
  [{ env: { BRIDGE_DHCP_RANGE: '10.0.0.1-10.0.0.9' } }, /^BRIDGE_DHCP_RANGE: .* is not an IPv4 range/],
  [{ flags: { 'streaming-bindaddr': '44124' } }, /^--streaming-bindaddr: "44124" is not of the form/],
  [{ env: { ALLOW_NESTING: 'perhaps' } }, /^ALLOW_NESTING: "perhaps" is not true or false/],
])('%j is refused, with its place', (given, message) => expect(resolve(given)).rejects.toThrow(message));

test('what has no effect says so', async () => {
  const { notices } = await resolve({
    content: 'brige: {name: b}',
    env: { HOSTNETWORK_FILE: '/a' },
    flags: { critest: 'true' },
  });
  expect(notices).toEqual([
    `${directory}/lxe.yaml:1: brige.name is not a setting, and has no effect. Did you mean "bridge-name"?`,
    'HOSTNETWORK_FILE has no effect any more: hostNetwork needs no file',
    "--critest has no effect any more: critest's own images run as they are",
  ]);
});

test('every free address of a bridge is given out once, and no other', () => {
  const bridge = { name: 'b', range: parseBridgeRange('10.9.0.8/29'), gateway: '10.9.0.9' };
  const leases = [{ address: '10.9.0.12' }];
  for (let left = 4; left > 0; left--) leases.push({ address: findFreeAddress(bridge, leases) });
  expect(leases.map(({ address }) => address).sort()).toEqual([10, 11, 12, 13, 14].map((last) => `10.9.0.${last}`));
  expect(() => findFreeAddress(bridge, leases)).toThrow('the bridge b has no free address in 10.9.0.8/29');
});
