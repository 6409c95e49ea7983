import { mkdirSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { CAPABILITIES, resolveCapabilities, toCapabilityMask } from '../../../src/runtime/security/capabilities.ts';
import { parseWaitStatus, toExit } from '../../../src/runtime/service/container-exit.ts';
import { resolveAnonymousVolumes, withoutCoveringVolumes } from '../../../src/runtime/spec/anonymous-volumes.ts';
import { resolveCommand } from '../../../src/runtime/spec/command.ts';
import { joinDeviceNumber, resolveDeviceRules } from '../../../src/runtime/spec/devices.ts';
import { resolvConf } from '../../../src/runtime/spec/sandbox.ts';
import { parseSignal } from '../../../src/runtime/spec/signals.ts';
import { findHome, resolveUser } from '../../../src/runtime/spec/user.ts';

describe('the command', () => {
  const image = {
    kind: 'oci',
    entrypoint: ['entry'],
    cmd: ['default'],
    env: ['A=a=b', 'B=image', 'EMPTY=', 'UNSET=1', 'UNSET'],
    user: 'app:staff',
  };

  test.each([
    [{}, ['entry', 'default']],
    [{ args: ['mine'] }, ['entry', 'mine']],
    [{ command: ['own'] }, ['own']],
    [{ command: ['own'], args: ['mine'] }, ['own', 'mine']],
  ])('combines %j with the image', (config, argv) => {
    expect(resolveCommand(config, image, 'pod').argv).toEqual(argv);
  });

  test.each([
    [[''], ['default']],
    [['', 'more'], undefined],
  ])('with the entry point %j is %j', (entrypoint, argv) => {
    const resolve = () => resolveCommand({}, { ...image, entrypoint }, 'pod').argv;
    if (argv) expect(resolve()).toEqual(argv);
    else expect(resolve).toThrow('no command specified');
  });

  test("stops with SIGTERM if the image's signal doesn't exist", () => {
    expect(resolveCommand({}, { ...image, stopSignal: 'SIGFOO' }, 'pod').stopSignal).toBe('SIGTERM');
  });

  test("has the image's variables under its own", () => {
    const env = [
      { name: 'B', value: '1' },
      { name: 'B', value: '2' },
      { name: 'user-data', value: 'x' },
    ];
    expect(resolveCommand({ env }, image, 'pod').env.slice(1)).toEqual([
      'HOSTNAME=pod',
      'A=a=b',
      'B=2',
      'EMPTY=',
      'user-data=x',
    ]);
    expect(resolveCommand({ env }, { kind: 'system' }, 'pod').env.slice(2)).toEqual(['container=lxc', 'B=2']);
  });

  test.each([
    [{}, 'app:staff'],
    [{ user: 0 }, '0'],
    [{ user: 5, group: 0 }, '5:0'],
    [{ group: 6 }, 'app:6'],
  ])('runs as %j says', (security, user) => {
    expect(resolveCommand({ security }, image, 'pod').user).toBe(user);
  });

  test.each([
    [{}, { ...image, entrypoint: [], cmd: [] }, 'no command specified'],
    [{ env: [{ name: 'A=B', value: '' }] }, image, '"A=B" cannot be the name of a variable'],
    [{ env: [{ name: 'A', value: 'a\0b' }] }, image, 'the variable A holds a NUL'],
    [{ stopSignal: 'SIGFOO' }, image, 'SIGFOO is not a signal'],
  ])('refuses %j', (config, of, message) => {
    expect(() => resolveCommand(config, of, 'pod')).toThrow(message);
  });
});

test("an image's volumes are each made once, but not where the container or the kernel has a mount", () => {
  const volumes = ['/a', 'a/', '/b/../a', '/taken', 'taken/below', '', '/..', '/proc', '/dev/', '/sys'];
  const mounts = [{ target: '/taken/' }];
  expect(resolveAnonymousVolumes({ mounts }, { kind: 'oci', volumes })).toEqual(['/a', '/taken/below']);
  expect(resolveAnonymousVolumes({}, { kind: 'oci' })).toEqual([]);
});

test("an image's volume covers no part of a claim, and no files of another writable mount", async () => {
  const source = import.meta.dirname;
  const mounts = [
    { source, target: '/claim/', persistent: true },
    { source, target: '/claim/scratch' },
    { source, target: '/config', readOnly: true },
    { source: `${source}/..`, subPath: 'runtime', target: '/unknown' },
  ];
  const kept = ['/claim/scratch/new', '/claims', '/config/storage', '/unknown/new', '/unknown/container.test.ts/a'];
  expect(await withoutCoveringVolumes(['/claim/new', '/unknown/storage', ...kept], { mounts })).toEqual(kept);
});

test("an image's volume covers no claim that the image's links lead it to", async () => {
  const directory = mkdtempSync(join(tmpdir(), 'layers-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const layers = ['lower', 'upper'].map((name) => join(directory, name));
  for (const path of ['lower/var/lib/äpp', 'upper/opt']) mkdirSync(join(directory, path), { recursive: true });
  const links = {
    'upper/data': 'var/lib/äpp',
    'upper/opt/db': '../../srv/',
    'lower/logs': '/opt/db',
    'lower/loop': 'loop',
  };
  for (const [path, target] of Object.entries(links)) symlinkSync(target, join(directory, path));

  const mounts = ['/data', '/srv'].map((target) => ({ source: directory, target, persistent: true }));
  const covering = ['/var/lib/äpp', '/var/lib/äpp/db', '/opt/db', '/logs/new'];
  const kept = ['/var/lib/other', '/opt/other', '/loop/a'];
  expect(await withoutCoveringVolumes([...covering, ...kept], { mounts }, layers)).toEqual(kept);
});

describe('the user', () => {
  const accounts = {
    passwd: '# users\nroot:x:0:0::/root:/bin/sh\r\napp:x:1000:100::/home/app:/bin/sh\nbroken\nhuge:x:4294967296:0::/:',
    group: 'staff:x:50:other,app\nusers:x:100:\napple:x:60:apple',
  };

  test.each([
    ['', { uid: 0, gid: 0, groups: [0] }, '/root'],
    ['app', { uid: 1000, gid: 100, groups: [100, 50] }, '/home/app'],
    ['1000:staff', { uid: 1000, gid: 50, groups: [50] }, '/home/app'],
    ['7:8', { uid: 7, gid: 8, groups: [8] }, '/'],
  ])('%j is looked up', (spec, user, home) => {
    expect(resolveUser(spec, {}, accounts)).toEqual(user);
    expect(findHome(user, accounts.passwd)).toBe(home);
  });

  test('root needs no entry', () => {
    expect(resolveUser('root', {}, { passwd: '', group: '' }).uid).toBe(0);
  });

  test.each([
    ['ghost', 'not in the image'],
    ['app:ghosts', '/etc/group'],
    ['huge', 'out of range'],
    ['-1', 'not in the image'],
  ])('%s is refused', (spec, message) => expect(() => resolveUser(spec, {}, accounts)).toThrow(message));
});

describe('capabilities', () => {
  const available = CAPABILITIES.filter((name) => name !== 'SYS_RESOURCE');
  const mask = (capabilities, all = false) =>
    toCapabilityMask(resolveCapabilities({ capabilities }, { available, all }).kept).toString(16);

  test('start from the default set, or from all capabilities', () => {
    expect([mask({}), mask({ add: ['ALL'], drop: ['CHOWN'] }), mask({}, true)]).toEqual([
      'a80425fb',
      '1fffefffffe',
      '1fffeffffff',
    ]);
    expect([mask({ drop: ['all'], add: ['KILL'] }), mask({ add: ['KILL'], drop: ['KILL'] })]).toEqual([
      '20',
      'a80425db',
    ]);
  });

  test('are refused when the host cannot give them', () => {
    expect(() => mask({ add: ['SYS_RESOURCE'] })).toThrow('cannot add the capability SYS_RESOURCE');
  });
});

describe('the exit', () => {
  const started =
    'lxc c INFO conf - Executing script "start"\nlxc c NOTICE start - Started "/dev/.lxpod" with pid "9"\n';
  const hook = 'lxc c INFO conf - Executing script "/bin/cp a b" for container "c"\n';

  test.each([
    [started, undefined],
    [started + hook, { code: 0 }],
    [`${started}lxc c INFO error - Child 9 ended on error (42)\n`, { code: 42 }],
    [`${started}lxc c INFO error - Child <9> ended on signal Killed(9)\n${hook}`, { signal: 9 }],
  ])("is read from liblxc's log (%#)", (log, ending) => {
    expect(parseWaitStatus(log)).toEqual(ending);
  });

  test.each([
    [{ signal: 2 }, {}, { code: 130, reason: 'Error' }],
    [{ signal: 2 }, { boots: true }, { code: 0, reason: 'Completed' }],
    [{ signal: 9 }, { oomKilled: true }, { code: 137, reason: 'OOMKilled' }],
    [{ code: 0 }, { oomKilled: true }, { code: 0, reason: 'Completed' }],
  ])('%j with %j', (ending, facts, exit) => {
    expect(toExit(ending, facts)).toEqual(exit);
  });
});

test('signals go by name or number', () => {
  expect(['SIGQUIT', 'term', '9', 'SIGRTMIN+3', 'SIGRTMAX-1', 'SIGPWR'].map(parseSignal)).toEqual([
    3, 15, 9, 37, 63, 30,
  ]);
  for (const name of ['', '0', '65', 'SIGRTMIN-1', 'constructor'])
    expect(() => parseSignal(name)).toThrow('not a signal');
});

test('a device rule keeps all bits of a large minor number', async () => {
  expect(joinDeviceNumber(259, 300)).toBe(0x1_1032c);
  const node = { mode: 0o060660, rdev: 0x1_1032c };
  expect(await resolveDeviceRules([{ node, permissions: 'rw' }])).toEqual(['b 259:300 rw']);
});

test('no DNS setting adds a line to resolv.conf', () => {
  expect(resolvConf({ servers: ['1', '2'], searches: ['a', 'b'], options: [] })).toBe(
    'search a b\nnameserver 1\nnameserver 2\n',
  );
  expect(() => resolvConf({ servers: [], searches: [], options: ['a\nnameserver 3'] })).toThrow('holds white space');
});
