// Pods that are only a network namespace on a real bridge, for tests of the network that need no container.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { onTestFinished } from 'vitest';
import { clusterNetwork } from '../../../src/base/cluster-network.ts';
import { deleteBridge } from '../../../src/runtime/cni/bridge.ts';
import { localNetwork } from '../../../src/runtime/service/local-network.ts';
import { deleteTables } from '../../../src/runtime/firewall/nft.ts';
import { podTableId } from '../../../src/runtime/firewall/pod-tables.ts';
import { run, runAsync, scratchDirectory } from './host.ts';

let count = 0;

/** A bridge with its own state. `open` gives one process's view of it, and `traits` has each Pod's by name. */
export function testBridge(name, range) {
  const paths = { state: scratchDirectory(), run: scratchDirectory() };
  const config = clusterNetwork({ LXPOD_BRIDGE: name, LXPOD_POD_RANGE: range });
  const [traits, warnings] = [new Map(), []];
  const common = { getTraits: (endpoint) => traits.get(endpoint.name), onWarning: (error) => warnings.push(error) };
  const tables = ['bridge', 'IPv4', 'IPv6'].map((family) => podTableId(name, family));
  const open = (options) => localNetwork(paths, { ...common, ...options }, config);
  const remove = () => deleteBridge(name).then(() => deleteTables(tables));
  return { paths, config, traits, warnings, tables, open, remove };
}

/** Attaches a new namespace to `network`, until the test ends. */
export async function newPod(network, { name = `pod-${++count}`, ...more } = {}) {
  const netns = `/run/netns/${name}`;
  run('ip', 'netns', 'add', name);
  run('ip', '-n', name, 'link', 'set', 'lo', 'up');
  const pod = { name, namespace: 'default', uid: name };
  const config = await network.currentConfig();
  const attachment = { network: config, sandboxId: `${name}-${++count}`, pod, annotations: {}, ports: [], ...more };
  let result;
  const detach = () => network.detach(attachment, { netns, result });
  onTestFinished(() => detach().then(() => run('ip', '-force', 'netns', 'delete', name)));
  const attached = await network.attach(attachment, netns);
  result = attached.result;
  return { name, ip: attached.ips[0], ips: attached.ips, attachment, detach };
}

const inside = (namespace, command) => (namespace ? ['ip', 'netns', 'exec', namespace, ...command] : command);

/** Runs a Node.js program in a namespace until the test ends, and waits for its first line. Returns all its output so far. */
export async function background(namespace, source) {
  const [file, ...args] = inside(namespace, [process.execPath, '-e', source]);
  const child = spawn(file, args, { stdio: ['ignore', 'pipe', 'inherit'] });
  onTestFinished(() => child.kill() && once(child, 'exit'));
  let output = '';
  child.stdout.on('data', (data) => (output += data));
  await once(child.stdout, 'data');
  return () => output;
}

/** Serves, on a port of a namespace or of the host, the address that each client comes from. */
export function serve(namespace, port = 80) {
  const answer = "(q, s) => s.end(q.socket.remoteAddress.replace('::ffff:', ''))";
  return background(namespace, `require('http').createServer(${answer}).listen(${port}, () => console.log())`);
}

export function get(namespace, address, port = 80, { seconds = 20, flags = [] } = {}) {
  const url = `http://${address.includes(':') ? `[${address}]` : address}:${port}`;
  return runAsync(
    ...inside(namespace, ['curl', '--silent', '--show-error', '--max-time', `${seconds}`, ...flags, url]),
  );
}

/** Whether a connection gets no answer at all. A refused one doesn't count. */
export function isDropped(namespace, address, port, flags) {
  const TIMED_OUT = 28;
  return get(namespace, address, port, { seconds: 0.4, flags }).then(
    () => false,
    ({ code }) => code === TIMED_OUT,
  );
}
