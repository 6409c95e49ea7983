// How many queries a second cluster DNS answers, beside CoreDNS with kubeadm's cache on the same Services. It needs dnsperf.
//
//   test/host/run incus -- npx tsx bench/dns.ts
import { spawn } from 'node:child_process';
import { Resolver } from 'node:dns/promises';
import { writeFileSync } from 'node:fs';
import { pathsFromEnv } from '../src/base/host/paths.ts';
import { SERVICES } from '../src/kube/types/core.ts';
import { findDnsServer } from '../src/node/dns/server/control.ts';
import { eventually, run, runAsync, scratchDirectory } from '../test/e2e/support/host.ts';
import { client, startAgent } from '../test/e2e/support/local-pods.ts';
import { addressAnswer, startResolver } from '../test/support/dns.ts';
import { compare, describeMachine, describeMemory, summarize, timed } from './measure.ts';

const SECONDS = process.env.SECONDS_EACH ?? '2';
const SIZES = [10, Number(process.env.SERVICES ?? 2000)];

const directory = scratchDirectory();
const services = client.resource(SERVICES, 'default');
const createService = (name) => services.create({ metadata: { name }, spec: { ports: [{ name: 'http', port: 80 }] } });
// Both listen on loopback, so neither pays for address translation.
const contenders = [
  { name: 'CoreDNS', address: '127.0.0.2', port: '553' },
  { name: 'lxpod', address: '127.174.0.10', port: '553' },
];
const resolverAt = ({ address, port }) => {
  const resolver = new Resolver();
  resolver.setServers([`${address}:${port}`]);
  return resolver;
};

/** Thousands of replies a second. Throws unless all have the response code `code`. */
async function measure({ address, port }, code) {
  const output = await runAsync('dnsperf', '-s', address, '-p', port, '-d', `${directory}/queries`, '-l', SECONDS);
  if (!new RegExp(`Response codes: +${code} \\d+ \\(100.00%\\)\\n`).test(output)) throw new Error(output);
  return Number(/Queries per second: +([\d.]+)/.exec(output)[1]) / 1000;
}

console.log(`${describeMachine()}, ${run('coredns', '-version').split('\n')[0]}`);
const upstream = await startResolver(({ name }) => addressAnswer(name, '192.0.2.99', 3600), { port: 53 });
const daemon = await startAgent();
writeFileSync(`${directory}/kubeconfig`, run('lxpod', 'kubeconfig'));
writeFileSync(
  `${directory}/Corefile`,
  `.:553 {
    bind 127.0.0.2
    kubernetes cluster.local in-addr.arpa ip6.arpa {
      kubeconfig ${directory}/kubeconfig ${/current-context: (.*)/.exec(run('lxpod', 'kubeconfig'))[1]}
      pods insecure
      ttl 30
    }
    forward . /etc/resolv.conf
    cache 30
  }`,
);
const coreDns = spawn('coredns', ['-conf', `${directory}/Corefile`], { stdio: ['ignore', 'ignore', 'inherit'] });

const names = [];
for (const size of SIZES) {
  while (names.length < size) await createService(`web-${names.push(`web-${names.length + 1}`)}`);
  for (const each of contenders)
    await eventually(() => resolverAt(each).resolve4(`web-${size}.default.svc.cluster.local`));
  for (const [title, suffix, code] of [
    ['Names of Services', 'default.svc.cluster.local', 'NOERROR'],
    ['Misses along the search path', 'example.com.default.svc.cluster.local', 'NXDOMAIN'],
    ['Cached outside names', 'example.com', 'NOERROR'],
  ]) {
    writeFileSync(`${directory}/queries`, names.map((name) => `${name}.${suffix} A\n`).join(''));
    await compare(`${title}, ${size} names`, contenders, (each) => measure(each, code), { rounds: 5, unit: 'k/s' });
  }
  console.log(`\nCoreDNS holds ${describeMemory(coreDns.pid)}`);
  console.log(`lxpod's server holds ${describeMemory(findDnsServer(pathsFromEnv().run).pid)}`);
}

const delays = [];
const resolver = resolverAt(contenders[1]);
for (let round = 0; round < 20; round++) {
  await createService(`late-${round}`);
  delays.push(
    await timed(() =>
      eventually(() => resolver.resolve4(`late-${round}.default.svc.cluster.local`), { intervalMs: 0 }),
    ),
  );
}
console.log(
  `\nAmong ${names.length} Services, a new one resolves ${summarize(delays).median.toFixed(1)} ms after the API's response`,
);
coreDns.kill();
daemon.kill('SIGTERM');
upstream.close();
