// What a change of one endpoint and a new connection cost with few Services and with many, beside kube-proxy in its
// nftables mode. Each contender gets a test host of its own. An argument names another build's `dist/lxpod.js`.
//
//   npx tsx bench/services.ts [PROGRAM...]
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { clusterNetwork } from '../src/base/cluster-network.ts';
import { addressAt } from '../src/base/ip.ts';
import { SERVICES } from '../src/kube/types/core.ts';
import { ENDPOINT_SLICES } from '../src/kube/types/discovery.ts';
import { describeMachine, measureInterleaved, report, timed } from './measure.ts';

const SIZES = [10, 2000];
const HOST = '192.0.2.2';
const CONNECTIONS = 300;

/** Returns a client of the API that the contender's proxy watches. The programs end with the test host. */
async function start(contender) {
  const { eventually } = await import('../test/e2e/support/host.ts');
  if (contender !== 'kube-proxy') {
    const { client } = await import('../test/e2e/support/local-pods.ts');
    spawn(process.execPath, [contender, 'serve'], { stdio: 'ignore' });
    await eventually(() => client.resource(SERVICES).list());
    return client;
  }
  const { startKubeApiserver } = await import('../test/e2e/support/kube-apiserver.ts');
  const { client, kubeconfig } = await startKubeApiserver({ serviceRange: '10.174.0.0/16' });
  const node = { metadata: { name: 'bench' }, status: { addresses: [{ type: 'InternalIP', address: HOST }] } };
  await client.json({ method: 'POST', path: '/api/v1/nodes', body: node });
  const untouched = [
    'oom-score-adj',
    'conntrack-max-per-core',
    'conntrack-tcp-timeout-established',
    'conntrack-tcp-timeout-close-wait',
  ];
  const flags = ['--proxy-mode=nftables', '--hostname-override=bench', ...untouched.map((flag) => `--${flag}=0`)];
  spawn('kube-proxy', [`--kubeconfig=${kubeconfig}`, ...flags], { stdio: 'ignore' });
  return client;
}

/** The text that a new connection gets. */
async function answerAt(host, timeoutMs) {
  const socket = connect({ host, port: 80 });
  const answer = once(socket, 'data', { signal: timeoutMs && AbortSignal.timeout(timeoutMs) });
  return String(await answer.finally(() => socket.destroy()));
}

async function measure(contender) {
  const client = await start(contender);
  const [services, slices] = [SERVICES, ENDPOINT_SLICES].map((type) => client.resource(type, 'default'));
  const sliceOf = (name, addresses, port) => ({
    metadata: { name, labels: { 'kubernetes.io/service-name': name } },
    addressType: 'IPv4',
    ports: [{ name: '', protocol: 'TCP', port }],
    endpoints: addresses.map((address) => ({ addresses: [address] })),
  });
  const ports = [8001, 8002];
  for (const port of ports) {
    const server = createServer((socket) => socket.on('error', () => {}).end(`${port}`));
    await once(server.listen(port, HOST), 'listening');
  }

  const addService = async (index) => {
    const name = `service-${String(index).padStart(5, '0')}`;
    const { spec } = await services.create({ metadata: { name }, spec: { ports: [{ port: 80 }] } });
    const pods = [0, 1, 2].map((replica) => addressAt(clusterNetwork().stacks[0].pods, 2 + 3 * index + replica));
    await slices.create(sliceOf(name, pods, 8080));
    return { name, address: spec.clusterIP };
  };

  const results = {};
  const added = [];
  const limit = pLimit(32);
  for (const size of SIZES) {
    const indexes = Array.from({ length: size - 1 - added.length }, (_, index) => added.length + index);
    added.push(...(await Promise.all(indexes.map((index) => limit(addService, index)))));
    // The youngest Service is the measured one.
    added.push(await addService(added.length));
    const { name, address } = added.at(-1);
    const change = async () => {
      const [port] = ports.reverse();
      // kube-proxy applies a change at once only if its last one was a second ago.
      await sleep(1200);
      return timed(async () => {
        await slices.update(sliceOf(name, [HOST], port));
        const deadline = AbortSignal.timeout(120_000);
        while ((await answerAt(address, 200).catch(() => {})) !== `${port}`) await sleep(1, 0, { signal: deadline });
      });
    };
    const connection = async () => {
      const connectOften = async () => {
        for (let left = CONNECTIONS; left > 0; left--) await answerAt(address);
      };
      return (1000 * (await timed(connectOften))) / CONNECTIONS;
    };
    await change();
    // A connection that reused the port of an unanswered attempt would follow that attempt's old translation.
    execFileSync('conntrack', ['--flush'], { stdio: 'ignore' });
    results[size] = await measureInterleaved({ change, connection }, { warmUps: 2 });
  }
  return results;
}

if (process.env.LAB) {
  console.log(JSON.stringify(await measure(process.argv[2])));
  process.exit(0);
}
console.log(describeMachine());
const others = process.argv.slice(2).map((program) => [program, program]);
const contenders = [['kube-proxy', 'kube-proxy'], ['lxpod', `${import.meta.dirname}/../dist/lxpod.js`], ...others];
const results = contenders.flatMap(([name, contender]) => {
  const command = ['--', process.execPath, ...process.execArgv, import.meta.filename, contender];
  const output = execFileSync(`${import.meta.dirname}/../test/host/run`, command, {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  return Object.entries(JSON.parse(output)).map(([size, summaries]) => [`${name}, ${size} Services`, summaries]);
});
const summariesOf = (kind) => Object.fromEntries(results.map(([name, summaries]) => [name, summaries[kind]]));
const against = results[0][0];
report("From the write of an EndpointSlice to the new endpoint's answer", summariesOf('change'), { against });
report('A connection to a cluster IP, and its answer', summariesOf('connection'), { against, unit: 'µs' });
