// Draws labels and NetworkPolicies, and compares real connections with the model in support/network-policy.
// POLICY_SEED and POLICY_ROUNDS choose another or a longer run, and LXPOD_POD_RANGE other IP families.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { clusterNetwork } from '../../src/base/cluster-network.ts';
import { NAMESPACES as NAMESPACE_TYPE, PODS, SERVICES } from '../../src/kube/types/core.ts';
import { NETWORK_POLICIES } from '../../src/kube/types/networking.ts';
import { networkPolicy } from '../support/api.ts';
import { eventually, run } from './support/host.ts';
import { addLan, HOST, HOST6, LAN, LAN6, removeLan } from './support/lan.ts';
import { client, startAgent, stopAgent } from './support/local-pods.ts';
import { manifestFile, startLxpod, succeed } from './support/lxpod.ts';
import { createDrawer, LABEL_KEYS, NAMESPACES, PORTS, PROTOCOLS } from './support/network-policy/draw.ts';
import { allows, isolating } from './support/network-policy/model.ts';
import { isComplete, Prober } from './support/network-policy/prober.ts';
import { IDLE, pod, shell } from './support/pods.ts';

const SEED = process.env.POLICY_SEED ?? '1';
const ROUNDS = Number(process.env.POLICY_ROUNDS ?? 16);
const ENV = { LXPOD_POD_RANGE: process.env.LXPOD_POD_RANGE ?? '10.173.0.0/16,fd00:173::/64' };
const BRIDGE_NETFILTER = ['iptables', 'ip6tables'].map((name) => `/proc/sys/net/bridge/bridge-nf-call-${name}`);
const POLICY_NAMES = ['one', 'two', 'three'];

const node = { name: 'node', isNode: true, netns: `/proc/${process.pid}/ns/net`, addresses: [HOST, HOST6] };
const outside = { name: 'outside', netns: '/run/netns/lan', addresses: [LAN, LAN6] };
const dns = {
  name: 'dns',
  namespace: 'kube-system',
  labels: { 'k8s-app': 'kube-dns' },
  ports: [{ name: 'dns', protocol: 'UDP', containerPort: 53 }],
};

/** The Pods under test. Each has the `routes` that lead to it. */
const pods = [];
/** What the API holds, as it was sent. */
const [policies, namespaceLabels] = [new Map(), {}];
const runs = [];
let daemon, prober, control;

/** Starts a Pod through the API, or with `lxpod run` if `isPlain`. One of its named ports is a sidecar's. */
async function startPod({ name, namespace, labels, ports = [], hostPorts = [], isPlain }) {
  const marker = `policy-model-${name}`;
  const main = shell(`trap exit TERM; ${IDLE} # ${marker}`, { ports: [...ports.slice(0, 1), ...hostPorts] });
  const sidecar = shell(`trap exit TERM; ${IDLE}`, { name: 'sidecar', restartPolicy: 'Always', ports: ports.slice(1) });
  const { spec, ...type } = pod(name, main, { initContainers: ports.length > 1 ? [sidecar] : [] });
  const object = { ...type, metadata: { name, namespace, labels: { ...labels, name } }, spec };
  if (isPlain) runs.push(startLxpod(['run', manifestFile(object)], { env: ENV }));
  else await client.resource(PODS, namespace).create(object);

  const netns = `/proc/${await eventually(() => run('pgrep', '--oldest', '--full', `# ${marker}$`).trim())}/ns/net`;
  const [{ addr_info }] = JSON.parse(run('nsenter', `--net=${netns}`, 'ip', '-j', 'address', 'show', 'eth0'));
  const addresses = addr_info.filter(({ scope }) => scope === 'global').map(({ local }) => local);
  const party = { name, namespace, labels, ports, isPlain, netns, addresses, routes: directRoutes(addresses) };
  await prober.add(party);
  return party;
}

/** A route's `via` is where the client connects, and its `port` is where the destination listens. */
function directRoutes(addresses, ports = PORTS, protocols = PROTOCOLS) {
  return addresses.flatMap((address) =>
    protocols.flatMap((protocol) => ports.map((port) => ({ kind: 'direct', protocol, port, via: { address, port } }))),
  );
}

/** Adds a Pod that has host ports and, if it is the API's, a Service with node ports. */
async function addPod(name, namespace, { index, isPlain }) {
  const draw = createDrawer(SEED, name);
  const targets = PROTOCOLS.map((protocol, at) => ({ protocol, port: PORTS[(index + at) % PORTS.length] }));
  const hostPorts = targets.map(({ protocol, port }) => ({ protocol, containerPort: port, hostPort: 1000 + index }));
  const party = await startPod({
    name,
    namespace,
    labels: draw.labels(),
    ports: draw.namedPorts(),
    hostPorts,
    isPlain,
  });
  const addRoutes = (kind, addresses, port) => {
    for (const address of addresses)
      party.routes.push(...targets.map((each) => ({ kind, ...each, via: { address, port } })));
  };
  addRoutes('host port', node.addresses, 1000 + index);
  pods[index] = party;
  if (isPlain) return;

  // The Service's own port is one that policies name too, though only the target port may count.
  const [port, nodePort] = [PORTS[0], 31_000 + index];
  const ports = targets.map((each) => ({
    ...each,
    name: each.protocol.toLowerCase(),
    port,
    targetPort: each.port,
    nodePort,
  }));
  const spec = { type: 'NodePort', ipFamilyPolicy: 'PreferDualStack', selector: { name }, ports };
  const service = await client.resource(SERVICES, namespace).create({ metadata: { name }, spec });
  addRoutes('Service', service.spec.clusterIPs, port);
  addRoutes('node port', node.addresses, nodePort);
}

/** Every route from every party, with the model's verdict. */
function listProbes() {
  const inFamily = (party, { address }) => ({
    ...party,
    namespaceLabels: namespaceLabels[party.namespace],
    address: party.addresses.find((each) => isIPv6(each) === isIPv6(address)),
  });
  const all = [...policies.values()];
  const probes = [...pods, outside, node].flatMap((from) =>
    [...pods, ...(from.namespace ? [outside, node, dns] : [])].flatMap((to) =>
      to.routes.map((route) => ({ ...route, from: inFamily(from, route.via), to: inFamily(to, route.via) })),
    ),
  );
  const possible = probes.filter(({ from, to }) => from.address && to.address);
  return possible.map((probe) => ({ ...probe, isAllowed: allows(all, probe) }));
}

function findFault(probe, result) {
  const { from, to, isAllowed } = probe;
  const { receiver, peer, isAnswered } = result;
  if (!isAllowed) return (receiver || isAnswered) && 'should be blocked, but arrived';
  if (!isComplete(probe, result)) return receiver ? 'arrived, but got no answer' : 'should be allowed, but was lost';
  if (to.name !== dns.name && receiver !== to.name) return `arrived at ${receiver}`;
  const keepsSource = !from.isNode && from.name !== to.name && ![outside.name, dns.name].includes(to.name);
  return keepsSource && peer !== from.address && `seemed to come from ${peer}`;
}

/** Probes everything. A failure explains the wrong connection that the fewest policies bear on. */
async function compare(when) {
  const all = [...policies.values()];
  const results = await prober.send(listProbes());
  const faults = [...results].flatMap(([probe, result]) => {
    const fault = findFault(probe, result);
    if (!fault) return [];
    return {
      ...probe,
      fault,
      relevant: [...isolating(all, 'Egress', probe.from), ...isolating(all, 'Ingress', probe.to)],
    };
  });
  if (faults.length === 0) return [...results.keys()];
  const [{ from, to, kind, protocol, port, via, fault, relevant }] = faults.sort(
    (a, b) => a.relevant.length - b.relevant.length,
  );
  const show = ({ netns: _netns, routes: _routes, addresses: _addresses, ...party }) => JSON.stringify(party);
  const distinct = (pick) => [...new Set(faults.map(pick))].join(', ');
  const lines = [
    `POLICY_SEED=${SEED}, ${when}: ${faults.length} of ${results.size} connections are wrong.`,
    `They are from ${distinct((each) => each.from.name)}; to ${distinct((each) => each.to.name)}; ${distinct((each) => each.kind)}. One is:`,
    `${protocol} from ${from.name} to port ${port} of ${to.name} (${kind}: ${via.address} port ${via.port}) ${fault}.`,
    `from: ${show(from)}`,
    `to: ${show(to)}`,
    ...[...new Set(relevant)].map((policy) => JSON.stringify(policy)),
  ];
  return expect.fail(lines.join('\n'));
}

async function setPolicy(namespace, name, spec) {
  const [key, resource] = [`${namespace}/${name}`, client.resource(NETWORK_POLICIES, namespace)];
  const policy = { metadata: { namespace, name }, spec };
  if (spec) await (policies.has(key) ? resource.update(policy) : resource.create(policy));
  else if (policies.has(key)) await resource.delete(name);
  if (spec) policies.set(key, policy);
  else policies.delete(key);
}

/** Replaces the drawn labels of a Pod, or of a Namespace, and returns them. */
async function setLabels(resource, name, labels) {
  const removed = Object.fromEntries(LABEL_KEYS.map((key) => [key, null]));
  await resource.patch(name, { metadata: { labels: { ...removed, ...labels } } });
  return labels;
}

/**
 * Two more Pods tell when a change has reached the kernel. For each kind of object, the server opens one of two ports to
 * the client, depending on a value that is flipped after all other changes to that kind.
 */
async function startControl() {
  const namespace = 'control';
  const [from, to] = await Promise.all(['client', 'server'].map((name) => startPod({ name, namespace })));
  const flags = { pods: 0, namespaces: 0, policies: 0 };
  const protocols = { pods: 'TCP', namespaces: 'UDP', policies: 'SCTP' };
  const ports = (kind, flag) => [{ protocol: protocols[kind], port: PORTS[flag] }];
  const byLabel = [0, 1].flatMap((flag) => [
    { from: [{ podSelector: { matchLabels: { app: `${flag}` } } }], ports: ports('pods', flag) },
    { from: [{ namespaceSelector: { matchLabels: { app: `${flag}` } } }], ports: ports('namespaces', flag) },
  ]);
  const write = {
    policies: (flag) => {
      const ingress = [...byLabel, { ports: ports('policies', flag) }];
      return setPolicy(namespace, 'flags', { podSelector: { matchLabels: { name: 'server' } }, ingress });
    },
    pods: (flag) => setLabels(client.resource(PODS, namespace), 'client', { app: `${flag}` }),
    namespaces: (flag) => setLabels(client.resource(NAMESPACE_TYPE), namespace, { app: `${flag}` }),
  };
  for (const kind of Object.keys(flags)) await write[kind](0);
  return async function untilApplied(kind) {
    await write[kind]((flags[kind] ^= 1));
    const via = { address: to.addresses[0], port: PORTS[flags[kind]] };
    const probe = { from, protocol: protocols[kind], via, isAllowed: true };
    const results = await prober.send([probe], { retryMs: 50 });
    expect(isComplete(probe, results.get(probe)), `POLICY_SEED=${SEED}: a change of ${kind} takes effect`).toBe(true);
  };
}

const CHANGES = {
  async policies(draw) {
    const addresses = [...pods, outside, node, dns].flatMap((party) => party.addresses);
    for (const namespace of NAMESPACES) {
      for (const name of POLICY_NAMES.filter(() => !draw.oneIn(4)))
        await setPolicy(namespace, name, draw.oneIn(3) ? undefined : draw.policySpec(addresses));
    }
  },
  async pods(draw) {
    for (const party of pods.filter(({ isPlain }) => !isPlain && !draw.oneIn(4)))
      party.labels = await setLabels(client.resource(PODS, party.namespace), party.name, draw.labels());
  },
  async namespaces(draw) {
    for (const name of NAMESPACES)
      namespaceLabels[name] = await setLabels(client.resource(NAMESPACE_TYPE), name, draw.labels());
  },
};

async function change(kind, name) {
  await CHANGES[kind](createDrawer(SEED, name));
  await control(kind);
}

beforeAll(async () => {
  addLan();
  prober = new Prober();
  daemon = await startAgent(ENV);
  for (const name of [...NAMESPACES, 'control']) await client.resource(NAMESPACE_TYPE).create({ metadata: { name } });
  const placement = [...NAMESPACES, ...NAMESPACES.slice(0, 2)];
  [control] = await Promise.all([
    startControl(),
    addPod('plain', NAMESPACES[2], { index: placement.length, isPlain: true }),
    ...placement.map((namespace, index) => addPod(`pod-${index}`, namespace, { index })),
  ]);
  dns.addresses = clusterNetwork(ENV).stacks.map((stack) => stack.dns);
  dns.routes = directRoutes(dns.addresses, [53], ['UDP']);
  for (const party of [outside, node]) {
    party.routes = directRoutes(party.addresses);
    await prober.add(party);
  }
  run('ip', '-n', 'lan', 'route', 'add', 'default', 'via', HOST);
  run('ip', '-n', 'lan', '-6', 'route', 'add', 'default', 'via', HOST6);
});

afterAll(async () => {
  await prober.close();
  for (const each of runs) each.kill('SIGTERM');
  await Promise.all(runs.map(({ ended }) => ended));
  await succeed('delete', 'namespaces', ...NAMESPACES, 'control');
  await stopAgent(daemon);
  // The next test's bridge must not have this one's IPv6 address.
  run('ip', 'link', 'delete', 'lxpod0');
  removeLan();
});

// This is the control for every block that follows.
test('with no policy, every route works', async () => {
  const probes = await compare('with no policy');
  expect(new Set(probes.map(({ kind }) => kind)).size).toBe(4);
  expect(probes.filter(({ isAllowed }) => !isAllowed)).toEqual([]);
});

test('connections follow the model as policies and labels change', { timeout: 120_000 + ROUNDS * 10_000 }, async () => {
  const switches = BRIDGE_NETFILTER.filter((path) => existsSync(path));
  const before = switches.map((path) => readFileSync(path));
  onTestFinished(() => switches.forEach((path, at) => writeFileSync(path, before[at])));
  const verdicts = new Set();
  for (let round = 0; round < ROUNDS; round++) {
    const kind = ['policies', 'namespaces', 'policies', 'pods'][round % 4];
    const isBridgeFiltered = round % 8 < 4;
    for (const path of switches) writeFileSync(path, isBridgeFiltered ? '1' : '0');
    await change(kind, `round ${round}`);
    const probes = await compare(`round ${round} (new ${kind}, bridge netfilter ${isBridgeFiltered ? 'on' : 'off'})`);
    for (const { isAllowed } of probes) verdicts.add(isAllowed);
  }
  expect(verdicts).toEqual(new Set([true, false]));
});

test('they do while the daemon is down, also for a Pod that starts then, and after its restart', async () => {
  await change('policies', 'before the kill');
  daemon.kill('SIGKILL');
  await daemon.ended;
  try {
    await addPod('late', NAMESPACES[0], { index: pods.length, isPlain: true });
    await compare('with the daemon down');
  } finally {
    daemon = await startAgent(ENV);
  }
  await compare('just after the restart');
  await change('policies', 'after the restart');
  await compare('after the restart, with new policies');
});

test("a policy in a run's files holds from its Pod's start to the end of the grace period", async () => {
  const server = outside.addresses.find((address) => isIPv6(address) === isIPv6(pods[0].addresses[0]));
  const attempt = `for port in 80 81; do echo $port | nc -w 1 ${server} $port 2>/dev/null; done`;
  const script = `trap 'sleep 1; ${attempt}; exit' TERM; ${attempt}; ${IDLE}`;
  const policy = networkPolicy('own', { egress: [{ ports: [{ port: 81 }] }] });
  const existing = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'default', labels: { team: 'a' } } };
  const running = startLxpod(['run', manifestFile(pod('own', shell(script)), policy, existing)], { env: ENV });
  await eventually(() => running.stdout);
  running.kill('SIGTERM');
  const { stdout, stderr } = await running.ended;
  expect(stdout).toBe('81\n81\n');
  expect(stderr.match(/(?<=warning: ).*/g).sort()).toEqual([
    "metadata.labels.team: namespace/default exists already, so it doesn't get this label",
    `spec.egress: no egress rule admits DNS, so the Pod "own" can't resolve names`,
  ]);
});
