import { spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { instanceName } from '../../../src/runtime/engine/instance-api.ts';
import { rawLxc, standaloneLxc, withPermitHook } from '../../../src/runtime/engine/lxc-config.ts';

const base = {
  name: 'web-main-0a1b2c3d',
  engine: {
    hookProgram: '/usr/bin/lxd',
    project: 'default',
    directory: '/var/lib/lxd',
    logDirectory: '/var/log/lxd',
    hostPrefix: '',
  },
  permit: '/state/permit',
  helperPath: '/state/bin/native',
  system: false,
  privileged: false,
  root: '/state/root',
  namespaces: { net: 7, ipc: 7 },
  cgroupVersion: 2,
  cgroups: { outer: '/pod/c', inner: '/pod/c/payload', monitor: '/lxc.monitor.web' },
  deviceRules: [],
  oomCounter: { file: '/sys/fs/cgroup/pod/c/payload/memory.events', copy: '/state/oom' },
};
const valuesOf = (text, key) =>
  text.split('\n').flatMap((line) => (line.split(' ')[0] === key ? [line.slice(key.length + 3)] : []));

test("an OCI container keeps none of the engine's mounts, devices or filter", () => {
  const text = rawLxc({ ...base, deviceRules: ['b 7:0 r'] });
  expect(valuesOf(text, 'lxc.mount.auto')).toEqual(['', 'proc:rw sys:ro cgroup:ro:force']);
  expect(valuesOf(text, 'lxc.mount.entry')).toEqual([
    '',
    expect.stringMatching(/^\/state\/bin\/native dev\/\.lxpod none bind,ro/),
  ]);
  expect(valuesOf(text, 'lxc.seccomp.profile')).toEqual(['']);
  expect(valuesOf(text, 'lxc.cgroup2.devices.deny')).toEqual(['a']);
  expect(valuesOf(text, 'lxc.cgroup2.devices.allow').filter((rule) => rule.startsWith('b'))).toEqual([
    'b *:* m',
    'b 7:0 r',
  ]);
});

test('a permit lets the original start once, and neither a copy nor the direct start uses it', () => {
  const directory = mkdtempSync(`${tmpdir()}/permit-`);
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const spec = { ...base, engine: { ...base.engine, logDirectory: directory }, permit: `${directory}/permit` };
  const raw = rawLxc(spec);
  const [hook] = valuesOf(raw, 'lxc.hook.pre-start');
  // Without a PATH, the hook can't sleep, and gives up at once.
  const start = (name) => spawnSync('/bin/sh', ['-c', hook], { env: { LXC_NAME: name, PATH: directory } }).status;
  expect(start(base.name)).toBe(1);
  writeFileSync(spec.permit, '99999999\n');
  expect(start(base.name)).toBe(1);
  writeFileSync(spec.permit, `${process.pid}\n`);
  expect(['.', `other_${base.name}`, base.name, base.name].map(start)).toEqual([1, 1, 0, 1]);
  expect(readFileSync(`${directory}/lxc.log`, 'utf8')).toContain('this is a copy');

  expect(valuesOf(standaloneLxc(raw), 'lxc.hook.pre-start')).toEqual([]);
  expect(withPermitHook(raw, spec)).toBe(raw);
  expect(valuesOf(withPermitHook('lxc.hook.pre-start = old\n', spec), 'lxc.hook.pre-start')).toEqual([hook, 'old']);
});

test('a snap is given every path of the host below its own view of it', () => {
  const engine = { ...base.engine, hostPrefix: '/hostfs' };
  for (const kind of [{}, { system: true, namespaces: { user: 7 } }]) {
    const paths = rawLxc({ ...base, ...kind, engine }).match(/\S*\/state\/\S*/g);
    expect(paths.filter((path) => !path.includes('/hostfs/state/'))).toEqual([]);
  }
});

test('no text adds a line, a word or a shell command', () => {
  const shape = (text) => text.replace(/[\w./:@+=-]+/g, 'x');
  const odd = fc.string({ unit: fc.constantFrom(...'a/.\n\r "\'$`;#\\\0'), minLength: 1 });
  const places = [
    (text) => ({ name: text }),
    (text) => ({ permit: `/${text}` }),
    (text) => ({ root: `/${text}` }),
    (text) => ({ helperPath: `/${text}` }),
    (text) => ({ cgroups: { ...base.cgroups, inner: `/${text}` } }),
    (text) => ({ oomCounter: { file: `/${text}`, copy: `/${text}` } }),
  ];
  const property = fc.property(odd, fc.constantFrom(...places), fc.boolean(), (text, place, system) => {
    const sound = { ...base, system, namespaces: { user: 7 } };
    const build = () => shape(rawLxc({ ...sound, ...place(text) }));
    if (/^[a/.]+$/.test(text)) expect(build()).toBe(shape(rawLxc(sound)));
    else expect(build).toThrow(/cannot hold|NUL/);
  });
  fc.assert(property, { seed: 1 });
  expect(() => rawLxc({ ...base, deviceRules: ['c 1:1 r\nlxc.cap.keep = all'] })).toThrow('not a device rule');
});

test("an instance's name is one that the engines take, whatever the Pod's", () => {
  const id = '0123456789abcdef';
  expect(instanceName('web.example', 'main', id)).toBe('web-example-main-01234567');
  expect(instanceName('1st', 'main', id)).toBe('pod-1st-main-01234567');
  const name = fc.string({ unit: fc.constantFrom(...'ab1-._é '), maxLength: 253, size: 'max' });
  const property = fc.property(name, name, (pod, container) => {
    expect(instanceName(pod, container, id)).toMatch(/^[a-z][a-z0-9-]{0,53}-01234567$/);
  });
  fc.assert(property, { seed: 1 });
});
