import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { beforeEach, describe, expect, test } from 'vitest';
import { configuredNetwork } from '../../../src/runtime/cni/configured-network.ts';
import { execPlugin } from '../../../src/runtime/cni/plugin.ts';

let directory;
beforeEach(() => {
  directory = mkdtempSync(`${tmpdir()}/cni-`);
  return () => rmSync(directory, { recursive: true });
});

const ANSWER = {
  interfaces: [{ name: 'br0' }, { name: 'eth0' }],
  ips: [
    { address: '10.0.0.1/24', interface: 0 },
    { address: 'fd00::2/64', interface: 1 },
    { address: '10.0.0.2/24', interface: 1 },
  ],
};

/** A plugin that records its call, and then runs `script`. */
function plugin(type, script = `echo '${JSON.stringify(ANSWER)}'`) {
  const record = `printf '{"call":"%s ${type}","args":"%s","netns":"%s","input":%s}\\n' "$CNI_COMMAND" "$CNI_ARGS" "$CNI_NETNS" "$(cat)"`;
  writeFileSync(`${directory}/${type}`, `#!/bin/sh\n${record} >>${directory}/calls\n${script}\n`, { mode: 0o755 });
}

const calls = () =>
  readFileSync(`${directory}/calls`, 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
const open = (options) => configuredNetwork({ confDir: directory, binDirs: [directory], ...options });
const configure = (name, value) =>
  writeFileSync(`${directory}/${name}`, typeof value === 'string' ? value : JSON.stringify(value));

async function attachment(more) {
  const plugins = [
    { type: 'main' },
    { type: 'portmap', capabilities: { portMappings: true } },
    { type: 'bandwidth', capabilities: { bandwidth: true } },
  ];
  for (const { type } of plugins) plugin(type);
  configure('10.conflist', { cniVersion: '1.0.0', name: 'net', plugins });
  const pod = { name: 'a;IP=1.2.3.4', namespace: 'ns', uid: 'u' };
  return {
    network: await open().currentConfig(),
    sandboxId: 'id',
    pod,
    annotations: {},
    ports: [{ containerPort: 1, hostPort: 0 }],
    ...more,
  };
}

const PORT = { protocol: 'udp', containerPort: 53, hostPort: 5353, hostIp: '127.0.0.1' };

describe('plugins', () => {
  test("with nothing to do aren't run, and the Pod's IPv4 address comes first", async () => {
    expect(await open().attach(await attachment(), '/ns')).toEqual({ ips: ['10.0.0.2', 'fd00::2'], result: ANSWER });
    expect(calls()).toEqual([
      {
        call: 'ADD main',
        netns: '/ns',
        args: 'IgnoreUnknown=1;K8S_POD_NAMESPACE=ns;K8S_POD_NAME=a_IP_1.2.3.4;K8S_POD_INFRA_CONTAINER_ID=id;K8S_POD_UID=u',
        input: { type: 'main', cniVersion: '1.0.0', name: 'net' },
      },
    ]);
  });

  test('get their declared capabilities and the previous result, and are called in reverse for DEL', async () => {
    const pod = await attachment({ ports: [PORT], annotations: { 'kubernetes.io/egress-bandwidth': '1Mi' } });
    const { result } = await open().attach(pod, '/gone');
    await open().detach(pod, { netns: '/gone', result });
    expect(calls().map(({ call }) => call)).toEqual([
      'ADD main',
      'ADD portmap',
      'ADD bandwidth',
      'DEL bandwidth',
      'DEL portmap',
      'DEL main',
    ]);
    const [, portmap, bandwidth, , , main] = calls();
    expect(portmap.input.runtimeConfig).toEqual({
      portMappings: [{ protocol: 'udp', containerPort: 53, hostPort: 5353, hostIP: '127.0.0.1' }],
    });
    expect(bandwidth.input).toMatchObject({
      prevResult: ANSWER,
      runtimeConfig: { bandwidth: { egressRate: 1048576 } },
    });
    expect(main).toMatchObject({ netns: '', input: { prevResult: ANSWER } });
  });

  test.each([
    [`echo '{"msg":"no room","details":"at all"}'; exit 1`, 'failed in ADD: no room; at all'],
    ['echo panic >&2; exit 2', 'failed in ADD: panic'],
    ['echo hello', 'failed in ADD: its answer is not JSON'],
  ])('that fail are quoted (%#)', async (script, message) => {
    const pod = await attachment();
    plugin('main', script);
    await expect(open().attach(pod, '/ns')).rejects.toThrow(`the CNI plugin main ${message}`);
  });

  test('that hang are cut off', async () => {
    plugin('main', 'exec sleep 600');
    const call = { command: 'ADD', type: 'main', config: {}, containerId: 'id', netns: '/ns', args: {} };
    await expect(execPlugin({ ...call, binDirs: [directory], timeoutMs: 50 })).rejects.toMatchObject({
      code: 'timeout',
    });
  });

  test('all get their DEL, even if one fails', async () => {
    const pod = await attachment({ ports: [PORT] });
    plugin('portmap', 'exit 1');
    await expect(open().detach(pod, {})).rejects.toThrow('portmap failed in DEL');
    expect(calls().map(({ call }) => call)).toEqual(['DEL portmap', 'DEL main']);
  });

  test('an invalid bandwidth fails ADD, but not DEL', async () => {
    const pod = await attachment({ annotations: { 'kubernetes.io/ingress-bandwidth': 'fast' } });
    await expect(open().attach(pod, '/ns')).rejects.toThrow('kubernetes.io/ingress-bandwidth must be from 1k to 1P');
    await open().detach(pod, {});
    expect(calls().map(({ call }) => call)).toEqual(['DEL main']);
  });
});

describe('the configuration', () => {
  test('is the first file by name, as it is now', async () => {
    const network = open();
    await expect(network.currentConfig()).rejects.toMatchObject({
      code: 'unavailable',
      message: `no CNI network is configured in ${directory}`,
    });
    plugin('main');
    configure('20-b.conflist', { name: 'b', plugins: [{ type: 'main' }] });
    configure('00-ignored.conf.bak', 'text');
    expect((await network.currentConfig()).name).toBe('b');
    configure('10-a.conf', '\ufeff{"name": "a", "cniVersion": "0.3.1",\r\n"type": "main"}');
    expect(await network.currentConfig()).toMatchObject({
      name: 'a',
      cniVersion: '0.3.1',
      plugins: [{ type: 'main' }],
    });
  });

  test.each([
    ['{', /10\.conf: .*JSON/],
    ['[]', /not a JSON object/],
    [{ type: 'main' }, /has no name/],
    [{ name: 'a', plugins: [] }, /has no plugins/],
    [{ name: 'a', plugins: [{}] }, /a plugin has no type/],
    [{ name: 'a', type: 'absent' }, /the CNI plugin absent is not in/],
    [{ name: 'a', type: '../../../../bin/sh' }, /is not in/],
  ])('says why it is unusable (%#)', async (content, message) => {
    configure('10.conf', content);
    await expect(open().currentConfig()).rejects.toMatchObject({
      code: 'unavailable',
      message: expect.stringMatching(message),
    });
  });
});
