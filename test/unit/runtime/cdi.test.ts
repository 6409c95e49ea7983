import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { expect, onTestFinished, test } from 'vitest';
import { injectDevices } from '../../../src/runtime/cdi/inject.ts';
import { withCdiDevices } from '../../../src/runtime/cdi/requests.ts';
import { parseSpec } from '../../../src/runtime/cdi/spec.ts';

const spec = (containerEdits, more) => ({
  cdiVersion: '1.1.0',
  kind: 'a.example/gpu',
  devices: [{ name: 'one', containerEdits }],
  ...more,
});
const setting = (value, more) => spec({ env: [`FROM=${value}`] }, more);

/** Writes spec files to `run/` and `etc/`, and returns a function that injects their devices. */
function registry(files) {
  const root = mkdtempSync(`${tmpdir()}/lxpod-`);
  onTestFinished(() => rmSync(root, { recursive: true }));
  for (const name of ['run', 'etc']) mkdirSync(`${root}/${name}`);
  for (const [path, content] of Object.entries(files)) {
    if (content === 'fifo') execFileSync('mkfifo', [`${root}/${path}`]);
    else writeFileSync(`${root}/${path}`, typeof content === 'string' ? content : JSON.stringify(content));
  }
  const directories = [`${root}/run`, `${root}/etc`, `${root}/missing`];
  return (names = ['a.example/gpu=one'], config = {}) => injectDevices(config, names, directories);
}

test('a generated spec hides a static one, and two in one directory conflict', async () => {
  const statics = { 'etc/a.json': setting('a'), 'etc/b.json': setting('b') };
  await expect(registry(statics)()).rejects.toThrow(/both .*etc\/a.json and .*etc\/b.json define it/);
  const inject = registry({ ...statics, 'run/c.json': setting('c'), 'run/d.txt': setting('d') });
  expect((await inject()).env).toEqual([{ name: 'FROM', value: 'c' }]);
});

test("a file's common edits come once, before its first device", async () => {
  const devices = '- {name: 0, containerEdits: {env: [A=0]}}\n- {name: "1", containerEdits: {env: [A=1]}}';
  const inject = registry({
    'etc/a.yaml': `---\ncdiVersion: 0.5.0\nkind: a.example/gpu\ncontainerEdits:\n  env: [A=all]\ndevices:\n${devices}`,
  });
  const { env } = await inject(['a.example/gpu=1', 'a.example/gpu=0'], { env: [{ name: 'A', value: 'pod' }] });
  expect(env.map(({ value }) => value)).toEqual(['pod', 'all', '1', '0']);
});

test("a broken file is named, and doesn't hide the other vendors' devices", async () => {
  const broken = { 'etc/b.yaml': 'kind: [', 'etc/c.json': 'fifo', 'etc/d.json': ' '.repeat(4 << 20), 'etc/e.json': '' };
  const inject = registry({ 'etc/a.json': setting('a'), ...broken });
  expect((await inject()).env).toHaveLength(1);
  await expect(inject(['b.example/gpu=one'])).rejects.toThrow(
    /^unresolvable CDI device b.example\/gpu=one: .*b.yaml is ignored: line 1.*not a regular file.*larger than 3 MiB.*e.json/,
  );
});

test.for([
  [setting('a', { cdiVersion: '2.0.0' }), 'cdiVersion: Unsupported value: "2.0.0"'],
  [setting('a', { kind: 'gpu' }), 'kind: Invalid value: "gpu"'],
  [setting('a', { kind: undefined }), 'kind: Required'],
  [setting('a', { devices: [] }), 'devices: Required'],
  [setting('a', { devices: [...setting('a').devices, ...setting('b').devices] }), 'devices[1].name: Duplicate'],
  [spec({}), 'devices[0].containerEdits: Required'],
  [spec({ envs: [] }), 'unknown field "envs"'],
  [spec({ env: 'A=b' }), 'env: expected a list'],
  [spec({ env: ['=b'] }), 'env[0]: Invalid value: "=b"'],
  [spec({ deviceNodes: [null] }), 'deviceNodes[0].path: Required'],
  [spec({ deviceNodes: [{ path: '/a', type: 'x' }] }), 'type: Unsupported value'],
  [spec({ deviceNodes: [{ path: '/a', major: -1 }] }), 'major: Invalid value'],
  [spec({ deviceNodes: [{ path: '/a', permissions: 'rw\na' }] }), 'permissions: Invalid value'],
  [spec({ mounts: [{ hostPath: '/a' }] }), 'containerPath: Required'],
  [spec({ hooks: [{ hookName: 'later', path: '/a' }] }), 'hookName: Unsupported value'],
  [spec({ hooks: [{ hookName: 'poststop', path: 'a' }] }), 'path: Invalid value: "a": must be an absolute path'],
  [spec({ additionalGids: [1] }, { cdiVersion: '0.6.0' }), 'additionalGids: Forbidden: needs cdiVersion 0.7.0'],
  [[], 'expected a map'],
])('an invalid spec names its field: %#', ([invalid, message]) => {
  expect(() => parseSpec(JSON.stringify(invalid))).toThrow(message);
});

const mount = (more) => ({ mounts: [{ hostPath: '/dev', containerPath: '/a', ...more }] });

test.for([
  [{ intelRdt: { closID: 'a' } }, 'it has intelRdt'],
  [{ netDevices: [{ hostInterfaceName: 'a', name: 'b' }] }, 'it has netDevices'],
  [{ deviceNodes: [{ path: '/no/node' }] }, '/no/node is not a device on this machine'],
  [{ deviceNodes: [{ path: '/dev/null', type: 'b' }] }, '/dev/null is not a device of the type b'],
  [mount({ hostPath: '/no/file' }), '/no/file does not exist'],
  [mount({ containerPath: '/a/..' }), "the mount at / would replace the container's root"],
  [mount({ type: 'nfs' }), 'the mount at /a has the type nfs'],
  [mount({ options: ['bind', 'sync'] }), 'the mount at /a has the option "sync"'],
])('an edit that cannot be made is refused: %#', async ([edits, message]) => {
  const refusal = registry({ 'etc/a.json': spec(edits) })();
  await expect(refusal).rejects.toThrow(/^cannot add the CDI device a.example\/gpu=one in .*a.json: /);
  await expect(refusal).rejects.toThrow(message);
});

test("a node's missing facts come from the host, and an edit replaces what is at its path", async () => {
  const deviceNodes = [{ path: '/dev/null' }, { path: '/dev/new', type: 'b', major: 7, minor: 1, uid: 5 }];
  const inject = registry({ 'etc/a.json': spec({ deviceNodes, ...mount({ options: ['ro', 'nodev', 'rw'] }) }) });
  const own = { devices: [{ source: '/dev/zero', target: '/dev/null' }], mounts: [{ source: '/', target: '/a/' }] };
  expect(await inject(undefined, own)).toMatchObject({
    devices: [{ node: { mode: 0o020666, rdev: 0x103 } }, { node: { mode: 0o060666, rdev: 0x701, uid: 5 } }],
    mounts: [{ source: '/dev', readOnly: false, flags: { nodev: true } }],
  });
});

test("only a container's field and its cdi.k8s.io annotations ask for devices", async () => {
  const config = { annotations: { other: 'a.example/gpu=one' }, cdiDevices: [] };
  expect(await withCdiDevices(config)).toBe(config);
  await expect(withCdiDevices({ annotations: { 'cdi.k8s.io/a': 'gpu0' } })).rejects.toThrow('"gpu0" is not the name');
});
