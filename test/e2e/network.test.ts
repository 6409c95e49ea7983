// lxpod's own bridge with the real CNI plugins. Plain network namespaces stand in for the Pods and for the outside.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { localBridge, removeBridge } from '../../src/runtime/cni/bridge.ts';
import { configuredNetwork, localNetwork } from '../../src/runtime/cni/networks.ts';
import { run, runAsync, scratchDirectory } from './support/host.ts';
import { leftovers } from './support/leftovers.ts';

const paths = { state: scratchDirectory(), run: scratchDirectory() };
const bridge = localBridge({ LXPOD_BRIDGE: 'lxpodtest', LXPOD_POD_RANGE: '10.199.0.0/29' });
const network = localNetwork(paths, bridge);
const HOST = '198.18.0.1';
const OUTSIDE = '198.18.0.2';
const traces = () => {
  const { addresses, veths, rules } = leftovers({ state: paths.state });
  return { addresses, veths, rules };
};
let count = 0;

// The outside has no route to the Pods, so only NAT can bring its answers back.
beforeAll(() => {
  run('ip', 'netns', 'add', 'outside');
  run('ip', 'link', 'add', 'uplink', 'up', 'type', 'veth', 'peer', 'eth0', 'netns', 'outside');
  run('ip', 'address', 'add', `${HOST}/30`, 'dev', 'uplink');
  run('ip', '-n', 'outside', 'address', 'add', `${OUTSIDE}/30`, 'dev', 'eth0');
  run('ip', '-n', 'outside', 'link', 'set', 'eth0', 'up');
});
afterAll(async () => {
  run('ip', 'link', 'delete', 'uplink');
  run('ip', 'netns', 'delete', 'outside');
  await removeBridge(bridge);
  expect(run('ip', 'link') + run('iptables-save')).not.toContain(bridge.name);
});

async function newPod({ on = network, ...more } = {}) {
  const name = `pod-${++count}`;
  const netns = `/run/netns/${name}`;
  run('ip', 'netns', 'add', name);
  const pod = { name, namespace: 'default', uid: name };
  const attachment = { network: await on.currentConfig(), sandboxId: name, pod, annotations: {}, ports: [], ...more };
  let result;
  const detach = () => on.detach(attachment, { netns, result });
  onTestFinished(() => detach().then(() => run('ip', '-force', 'netns', 'delete', name)));
  const attached = await on.attach(attachment, netns);
  result = attached.result;
  return { name, ip: attached.ips[0], attachment, detach };
}

/** Serves, on port 80 of a namespace, the address that each client comes from. */
async function serve(namespace) {
  const source = `require('http').createServer((q, s) => s.end(q.socket.remoteAddress)).listen(80, '0.0.0.0', () => console.log())`;
  const child = spawn('ip', ['netns', 'exec', namespace, process.execPath, '-e', source]);
  onTestFinished(() => child.kill() && once(child, 'exit'));
  await once(child.stdout, 'data');
}

function get(namespace, address) {
  const curl = ['curl', '--silent', '--show-error', '--max-time', '20', `http://${address}`];
  return runAsync(...(namespace ? ['ip', 'netns', 'exec', namespace, ...curl] : curl));
}

test('Pods that start at once get their own addresses, reach each other and the outside, and leave nothing', async () => {
  const before = traces();
  const pods = await Promise.all([newPod(), newPod(), newPod()]);
  expect(new Set(pods.map(({ ip }) => ip))).toEqual(new Set(['10.199.0.2', '10.199.0.3', '10.199.0.4']));
  expect(run('iptables-save', '-t', 'nat').match(/10\.199\.0\./g)).toHaveLength(1);

  await Promise.all([serve('outside'), serve(pods[0].name)]);
  expect(await get(pods[1].name, OUTSIDE)).toBe(HOST);
  expect(await get(pods[1].name, pods[0].ip)).toBe(pods[1].ip);
  expect(await get(undefined, pods[0].ip)).toBe(bridge.gateway);

  await Promise.all(pods.map(({ detach }) => detach()));
  expect(traces()).toEqual(before);
});

test('the next Pod brings the NAT rule back after a firewall reload has dropped it', async () => {
  const first = await newPod();
  run('sh', '-c', `iptables-save -t nat | grep -v ${bridge.name} | iptables-restore`);
  await Promise.all([newPod(), serve('outside')]);
  expect(await get(first.name, OUTSIDE)).toBe(HOST);
});

test('a host port answers the outside, the host, another Pod and its own Pod', async () => {
  const before = traces();
  const [server, other] = [
    await newPod({ ports: [{ protocol: 'tcp', containerPort: 80, hostPort: 18080 }] }),
    await newPod(),
  ];
  await serve(server.name);
  expect(await get('outside', `${HOST}:18080`)).toBe(OUTSIDE);
  expect(await get(undefined, '127.0.0.1:18080')).toBe(bridge.gateway);
  expect(await get(other.name, `${HOST}:18080`)).toBe(bridge.gateway);
  expect(await get(server.name, `${HOST}:18080`)).toBe(bridge.gateway);

  // As after a crash, when both the network namespace and the plugins' result are lost.
  await network.detach(server.attachment, {});
  await other.detach();
  expect({ ...traces(), veths: before.veths }).toEqual(before);
});

test('an exhausted address range gives a clear error', async () => {
  const before = traces();
  const pods = await Promise.all(Array.from({ length: 5 }, () => newPod()));
  await expect(newPod()).rejects.toThrow(/the CNI plugin bridge failed in ADD: .*no IP addresses available/);
  expect(traces().addresses).toHaveLength(before.addresses.length + pods.length);
});

test("kubelet's Pods join the network in /etc/cni/net.d", async () => {
  const before = traces();
  const pod = await newPod({ on: configuredNetwork() });
  expect(pod.ip).toMatch(/^198\.51\.100\./);
  await pod.detach();
  expect(traces()).toEqual(before);
});
