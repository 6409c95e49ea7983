// lxpod's own bridge with the real CNI plugins. Plain network namespaces stand in for the Pods and for the outside.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { configuredNetwork } from '../../src/runtime/cni/configured-network.ts';
import { run } from './support/host.ts';
import { addLan, HOST, LAN, removeLan } from './support/lan.ts';
import { leftovers } from './support/leftovers.ts';
import { get, newPod, serve, testBridge } from './support/network-pods.ts';

const bridge = testBridge('lxpodtest', '10.199.0.0/29');
const network = bridge.open();
const GATEWAY = '10.199.0.1';
const traces = () => {
  const { addresses, veths, rules } = leftovers({ state: bridge.paths.state });
  return { addresses, veths, rules };
};

// The LAN has no route to the Pods, so only NAT can bring its answers back.
beforeAll(addLan);
afterAll(async () => {
  removeLan();
  await bridge.remove();
  expect(bridge.warnings).toEqual([]);
  expect(run('ip', 'link') + run('nft', 'list', 'ruleset')).not.toContain('lxpodtest');
});

describe.each([0, 1])('with bridge-nf-call-iptables at %i', (value) => {
  beforeAll(() => void run('sysctl', '--ignore', `net.bridge.bridge-nf-call-iptables=${value}`));

  test('Pods that start at once get their own addresses, reach each other and the outside, and leave nothing', async () => {
    const before = traces();
    const pods = await Promise.all([newPod(network), newPod(network), newPod(network)]);
    expect(new Set(pods.map(({ ip }) => ip)).size).toBe(3);

    await Promise.all([serve('lan'), serve(pods[0].name)]);
    expect(await get(pods[1].name, LAN)).toBe(HOST);
    expect(await get(pods[1].name, pods[0].ip)).toBe(pods[1].ip);
    expect(await get(undefined, pods[0].ip)).toBe(GATEWAY);

    await Promise.all(pods.map(({ detach }) => detach()));
    expect(traces()).toEqual(before);
  });

  test('a host port answers the outside, the host, another Pod and its own Pod', async () => {
    const before = traces();
    const ports = [
      { protocol: 'tcp', containerPort: 80, hostPort: 18080 },
      { protocol: 'tcp', containerPort: 80, hostPort: 18081, hostIp: '127.0.0.1' },
    ];
    const [server, other] = [await newPod(network, { ports }), await newPod(network)];
    await serve(server.name);
    expect(await get('lan', HOST, 18080)).toBe(LAN);
    expect(await get(undefined, '127.0.0.1', 18080)).toBe(GATEWAY);
    expect(await get(other.name, HOST, 18080)).toBe(other.ip);
    expect(await get(server.name, HOST, 18080)).toBe(GATEWAY);
    expect(await get(undefined, '127.0.0.1', 18081)).toBe(GATEWAY);
    await expect(get('lan', HOST, 18081)).rejects.toThrow('Failed to connect');

    // As after a crash, when both the network namespace and the plugins' result are lost.
    await network.detach(server.attachment, {});
    await other.detach();
    expect({ ...traces(), veths: before.veths }).toEqual(before);
  });
});

test('an exhausted address range gives a clear error', async () => {
  const before = traces();
  const pods = await Promise.all(Array.from({ length: 5 }, () => newPod(network)));
  await expect(newPod(network)).rejects.toThrow(/the CNI plugin bridge failed in ADD: .*no IP addresses available/);
  expect(traces().addresses).toHaveLength(before.addresses.length + pods.length);
});

test("kubelet's Pods join the network in /etc/cni/net.d", async () => {
  const before = traces();
  const pod = await newPod(configuredNetwork());
  expect(pod.ip).toMatch(/^198\.51\.100\./);
  await pod.detach();
  expect(traces()).toEqual(before);
});
