import { createSocket } from 'node:dgram';
import { Resolver } from 'node:dns/promises';
import { once } from 'node:events';
import { createServer } from 'node:http';
import dns from 'dns-packet';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { eventually, run, runAsync, runWithInput } from './support/host.ts';
import { addLan, HOST, LAN, removeLan } from './support/lan.ts';
import { pods, startAgent, stopAgent } from './support/local-pods.ts';
import { manifestFile, succeed } from './support/lxpod.ts';

const SERVE = `cd /tmp; echo $VERSION $HOSTNAME >index.html
mkdir cgi-bin; printf '#!/bin/sh\\necho; echo $HOSTNAME $REMOTE_ADDR' >cgi-bin/peer; chmod +x cgi-bin/peer
httpd -p 0.0.0.0:8080; trap "exit 0" TERM; sleep 1000 & wait`;

const service = (name, spec) => ({
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { name },
  spec: { selector: { app: 'web' }, ...spec },
});
const http = (port, more) => [{ name: 'http', port, targetPort: 'web', ...more }];
const services = manifestFile(
  service('web', { type: 'LoadBalancer', ports: http(8000, { nodePort: 30_080 }) }),
  service('fenced', { type: 'LoadBalancer', ports: http(8001), loadBalancerSourceRanges: ['192.0.2.0/24'] }),
  service('sticky', { sessionAffinity: 'ClientIP', ports: http(80) }),
  service('members', { clusterIP: 'None', ports: http(80) }),
  service('empty', { selector: { app: 'none' }, ports: http(80) }),
  service('echo', { selector: undefined, ports: [{ port: 7, protocol: 'UDP' }] }),
  {
    apiVersion: 'v1',
    kind: 'Endpoints',
    metadata: { name: 'echo' },
    subsets: [{ addresses: [{ ip: HOST }], ports: [{ port: 7007, protocol: 'UDP' }] }],
  },
);
const deployment = (version) => {
  const main = {
    name: 'main',
    image: 'busybox:1.36',
    command: ['sh', '-c', SERVE],
    env: [{ name: 'VERSION', value: version }],
    ports: [{ name: 'web', containerPort: 8080 }],
    readinessProbe: { httpGet: { port: 'web' }, periodSeconds: 1, timeoutSeconds: 10 },
    lifecycle: { preStop: { sleep: { seconds: 10 } } },
  };
  const template = { metadata: { labels: { app: 'web' } }, spec: { containers: [main] } };
  const spec = {
    replicas: 3,
    strategy: { rollingUpdate: { maxSurge: 3 } },
    selector: { matchLabels: { app: 'web' } },
    template,
  };
  return manifestFile({ apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: 'web' }, spec });
};

async function get(address, { lan, times = 1, seconds = 20 } = {}) {
  const curl = [
    'curl',
    '-sSf',
    '--fail-early',
    '-m',
    seconds,
    '-H',
    'Connection: close',
    `http://${address}/?[1-${times}]`,
  ];
  const answers = await runAsync(...(lan ? ['ip', 'netns', 'exec', 'lan', ...curl] : curl));
  return answers.trim().split('\n');
}
const inPod = (script) => succeed('exec', 'deploy/web', '--', 'sh', '-c', script);
const resolver = new Resolver();
resolver.setServers(['10.174.0.10']);
const addressOf = async (name) => (await resolver.resolve4(`${name}.default.svc.cluster.local`))[0];

let daemon;
beforeAll(async () => {
  addLan();
  daemon = await startAgent();
  await succeed('apply', '-f', services, '-f', deployment('one'));
  await succeed('rollout', 'status', 'deploy/web');
  await eventually(async () => new Set(await get(`${HOST}:8000`, { times: 40 })).size === 3);
});
afterAll(async () => {
  await succeed('delete', '-f', services, '-f', deployment('one'));
  await stopAgent(daemon);
  removeLan();
});

test('a Service answers the host, the LAN, and its own Pods by name', async () => {
  const answer = expect.stringMatching(/^one web-/);
  for (const address of [`${await addressOf('web')}:8000`, 'localhost:30080'])
    expect(await get(address)).toEqual([answer]);
  for (const address of [`${HOST}:8000`, `${HOST}:30080`]) expect(await get(address, { lan: true })).toEqual([answer]);
  const script = 'for i in $(seq 40); do wget -qO- web:$WEB_SERVICE_PORT || exit; done | sort -u | wc -l';
  expect(await inPod(script)).toBe('3\n');
  expect(await succeed('get', 'service', 'web')).toMatch(/LoadBalancer +10\.174\.\S+ +192\.0\.2\.2 +8000:30080\/TCP/);
  expect(await succeed('describe', 'service', 'web')).toMatch(/^Endpoints: +(10\.173\.\S+:8080,?){3}$/m);
});

test.for(['0', '1'])('a Pod sees its true peer, with bridge-nf-call-iptables=%s', async (value, { onTestFinished }) => {
  const setting = 'net.bridge.bridge-nf-call-iptables';
  const before = run('sysctl', '-n', setting).trim();
  onTestFinished(() => run('sysctl', `${setting}=${before}`));
  run('sysctl', `${setting}=${value}`);
  const [client, ...others] = (await pods.list()).items;
  for (const address of ['web:8000', `${HOST}:30080`]) {
    const script = `for i in $(seq 40); do wget -qO- ${address}/cgi-bin/peer || exit; done | sort -u`;
    const answers = (await succeed('exec', client.metadata.name, '--', 'sh', '-c', script)).trim().split('\n');
    // A Pod that reaches itself sees the bridge, as it would otherwise answer itself directly.
    const own = `${client.metadata.name} 10.173.0.1`;
    expect(answers).toEqual([own, ...others.map(({ metadata }) => `${metadata.name} ${client.status.podIP}`)]);
  }
  const fromLan = await runAsync('ip', 'netns', 'exec', 'lan', 'curl', '-sSf', `${HOST}:8000/cgi-bin/peer`);
  expect(fromLan).toMatch(` ${LAN}\n`);
});

// The resync comes every 30 seconds, so it can't be what restores the table every time.
test.for(['flush ruleset', 'delete table ip lxpod', 'flush table ip lxpod'])(
  'Services outlast `nft %s`',
  async (command) => {
    run('nft', command);
    await eventually(() => get(`${HOST}:8000`, { lan: true }), { timeoutMs: 10_000 });
    expect(await eventually(() => inPod('timeout 2 wget -qO- web:8000'))).toMatch(/^one web-/);
  },
);

test('a saved ruleset that is restored gives way to the present Services', async () => {
  const saved = run('nft', 'list table ip lxpod');
  const later = manifestFile(service('later', { type: 'NodePort', ports: http(80, { nodePort: 30_081 }) }));
  await succeed('apply', '-f', later);
  await eventually(() => get(`${HOST}:30081`));
  await runWithInput('nft', ['-f', '-'], `delete table ip lxpod\n${saved}`);
  await eventually(() => get(`${HOST}:30081`));
  await succeed('delete', '-f', later);
});

test('affinity, source ranges and the lack of endpoints are obeyed', async () => {
  expect(new Set(await get(await addressOf('sticky'), { times: 20 })).size).toBe(1);
  expect(await get('192.0.2.2:8001')).toHaveLength(1);
  await expect(get(`${HOST}:8001`, { lan: true, seconds: 1 })).rejects.toThrow('timed out');
  await expect(get(await addressOf('empty'))).rejects.toMatchObject({ code: 7 });
});

test('UDP is forwarded, and so are DNS queries for external names', async ({ onTestFinished }) => {
  const echo = createSocket('udp4', (data, peer) => echo.send(data, peer.port, peer.address));
  const upstream = createSocket('udp4', (query, peer) => {
    const { id, questions } = dns.decode(query);
    const answers = [{ type: 'A', name: questions[0].name, data: '192.0.2.99' }];
    upstream.send(dns.encode({ type: 'response', id, questions, answers }), peer.port, peer.address);
  });
  const client = createSocket('udp4');
  onTestFinished(() => [echo, upstream, client].forEach((socket) => socket.close()));
  await Promise.all([once(echo.bind(7007, HOST), 'listening'), once(upstream.bind(53, '127.0.0.1'), 'listening')]);
  client.send('ping', 7, await addressOf('echo'));
  expect(String((await once(client, 'message'))[0])).toBe('ping');
  expect(await inPod('nslookup -type=a far.test.')).toContain('192.0.2.99');
  expect(await resolver.resolveSrv('_http._tcp.members.default.svc.cluster.local')).toMatchObject(
    Array(3).fill({ port: 8080 }),
  );
});

test("the host's loopback stays out of the reach of the bridge", async ({ onTestFinished }) => {
  const server = createServer((_, response) => response.end('private'));
  await once(server.listen(8009, '127.0.0.9'), 'listening');
  const [pid] = run('pgrep', '-x', 'httpd').split('\n');
  onTestFinished(() => server.close());
  const steps =
    'sysctl -qw net.ipv4.conf.eth0.route_localnet=1; ip rule add pref 9 to 127.0.0.9 table 9; ip route add default via 10.173.0.1 table 9';
  const script = `ip rule add pref 32000 table local; ip rule delete pref 0; ${steps}; ip route get 127.0.0.9; curl -sm 1 127.0.0.9:8009; echo $?`;
  expect(await runAsync('nsenter', '-t', pid, '-n', 'sh', '-c', script)).toMatch(/via 10\.173\.0\.1[^]*\n28\n$/);
});

test('a rolling update fails no request, and traffic flows while the daemon is dead', async () => {
  const seen = new Set();
  let rolling = true;
  const load = (async () => {
    for (let round = 0; rolling && round < 2000; round++) {
      for (const answer of await get(`${HOST}:8000`, { lan: true, times: 20 })) seen.add(answer.split(' ')[0]);
      await new Promise((resolve) => setTimeout(resolve, 50));
    }
  })();
  const update = async () => {
    await succeed('apply', '-f', deployment('two'));
    await succeed('rollout', 'status', 'deploy/web');
    await eventually(async () => (await succeed('get', 'pods', '-o', 'name')).trim().split('\n').length === 3, {
      intervalMs: 500,
    });
  };
  await Promise.all([load, update().finally(() => (rolling = false))]);
  expect(seen).toEqual(new Set(['one', 'two']));

  daemon.kill('SIGKILL');
  await daemon.ended;
  const answers = await get(`${HOST}:8000`, { lan: true, times: 40 }).finally(
    async () => (daemon = await startAgent()),
  );
  expect(new Set(answers).size).toBe(3);
});
