// Real Pods on a dual-stack and on an IPv6-only daemon. Each has its own directories and bridge.
import { chmodSync, existsSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { pathsFromEnv } from '../../src/base/host/paths.ts';
import { familyOf } from '../../src/base/ip.ts';
import { joinHostPort } from '../../src/base/net.ts';
import { eventually, run, runAsync, scratchDirectory } from './support/host.ts';
import { addLan, HOST, HOST6, LAN, LAN6, removeLan } from './support/lan.ts';
import { manifestFile, startLxpod, succeed } from './support/lxpod.ts';
import { serve } from './support/network-pods.ts';
import { IDLE, pod, shell } from './support/pods.ts';

const POD_RANGES = { IPv4: '10.181.0.0/24', IPv6: 'fd00:181::/64' };
const SERVICE_RANGES = { IPv4: '10.182.0.0/24', IPv6: 'fd00:182::/112' };
/** The two ends of the link to the LAN. */
const HOSTS = { IPv4: HOST, IPv6: HOST6 };
const LANS = { IPv4: LAN, IPv6: LAN6 };

const SERVE = `cd /tmp; echo web >index.html; httpd -p 8080; httpd -p '[::1]:8081'; trap exit TERM; ${IDLE}`;
const fieldRef = (name, fieldPath) => ({ name, valueFrom: { fieldRef: { fieldPath } } });
const service = (name, spec) => ({
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { name },
  spec: { selector: { app: 'web' }, ipFamilyPolicy: 'PreferDualStack', ...spec },
});
const web = shell(SERVE, {
  ports: [
    { containerPort: 8080, hostPort: 8090 },
    { containerPort: 8080, hostPort: 8091, hostIP: '::' },
  ],
  startupProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1, failureThreshold: 60 },
  readinessProbe: { httpGet: { port: 8080 }, periodSeconds: 1, timeoutSeconds: 10 },
});
const client = shell(`trap exit TERM; ${IDLE}`, {
  image: 'curlimages/curl',
  env: [fieldRef('POD_IPS', 'status.podIPs'), fieldRef('HOST_IPS', 'status.hostIPs')],
});
const objects = manifestFile(
  service('web', { type: 'LoadBalancer', ports: [{ port: 8000, targetPort: 8080, nodePort: 30_080 }] }),
  service('members', { clusterIP: 'None' }),
  { ...pod('web', web), metadata: { name: 'web', labels: { app: 'web' } } },
  pod('client', client),
);

const CURL = ['curl', '--silent', '--show-error', '--max-time', '20'];
const urlOf = (address, port) => `http://${joinHostPort(address, port)}`;
const inClient = (...command) => succeed('exec', 'client', '--', ...command);
const fromPod = (address, port) => inClient(...CURL, urlOf(address, port));
const fromHost = (address, port) => runAsync(...CURL, urlOf(address, port));
const fromLan = (address, port) => runAsync('ip', 'netns', 'exec', 'lan', ...CURL, urlOf(address, port));
const get = async (...args) => JSON.parse(await succeed('get', ...args, '-o', 'json'));
const ipsOf = (list) => list.map(({ ip }) => ip);

beforeAll(() => {
  addLan();
  run('ip', 'route', 'add', 'default', 'via', LANS.IPv6);
});
afterAll(removeLan);

describe.for([[['IPv4', 'IPv6']], [['IPv6']]])('with %s', ([families]) => {
  const nodeIps = families.map((family) => (family === 'IPv4' ? '192.0.2.2' : HOSTS.IPv6));
  let daemon, podIps, clusterIps;

  beforeAll(async () => {
    const home = scratchDirectory();
    // A system container's root user must be able to reach its files.
    chmodSync(home, 0o755);
    vi.stubEnv('LXPOD_STATE_DIR', `${home}/state`).stubEnv('LXPOD_RUN_DIR', `${home}/run`);
    vi.stubEnv('LXPOD_BRIDGE', 'lxpod6');
    vi.stubEnv('LXPOD_POD_RANGE', families.map((family) => POD_RANGES[family]).join());
    vi.stubEnv('LXPOD_SERVICE_RANGE', families.map((family) => SERVICE_RANGES[family]).join());
    daemon = startLxpod(['serve']);
    await daemon.printed('lxpod is serving');
    await succeed('apply', '-f', objects);
    await succeed('wait', 'pod/web', 'pod/client', '--for=condition=Ready', '--timeout=100s');
    podIps = ipsOf((await get('pod', 'web')).status.podIPs);
    clusterIps = (await get('service', 'web')).spec.clusterIPs;
    for (const address of clusterIps) await eventually(() => fromHost(address, 8000));
  });
  afterAll(async () => {
    const { state } = pathsFromEnv();
    await succeed('reset', '--delete-volumes', '--grace-period=1').finally(() => vi.unstubAllEnvs());
    expect((await daemon.ended).stderr).not.toMatch(/"level":("warn"|"error"|40|50)/);
    expect(existsSync(state)).toBe(false);
  });

  test('Pods, Services and the Node have an address in each family, and a Pod knows its own', async () => {
    expect([podIps.map(familyOf), clusterIps.map(familyOf)]).toEqual([families, families]);
    const {
      items: [node],
    } = await get('nodes');
    expect(node.spec.podCIDRs).toEqual(families.map((family) => POD_RANGES[family]));
    expect(node.status.addresses.map(({ address }) => address)).toEqual(expect.arrayContaining(nodeIps));
    expect(ipsOf((await get('service', 'web')).status.loadBalancer.ingress)).toEqual(nodeIps);
    expect(await succeed('describe', 'service', 'web')).toContain(`[${podIps.at(-1)}]:8080`);

    const { status } = await get('pod', 'client');
    const [own, hosts] = [ipsOf(status.podIPs), ipsOf(status.hostIPs)];
    expect(hosts.slice(0, families.length)).toEqual(nodeIps);
    const script = 'echo $POD_IPS $HOST_IPS $WEB_PORT $(grep client /etc/hosts | cut -f1)';
    const expected = [own.join(), hosts.join(), `tcp://${joinHostPort(clusterIps[0], 8000)}`, ...own];
    expect(await inClient('sh', '-c', script)).toBe(`${expected.join(' ')}\n`);
  });

  test.for(families)(
    'over %s, a Pod answers at its address, its Service, its node port and its host port',
    async (family) => {
      const index = families.indexOf(family);
      const onHost = [8000, 30_080, 8090].map((port) => [HOSTS[family], port]);
      for (const [address, port] of [[podIps[index], 8080], [clusterIps[index], 8000], ...onHost]) {
        const answers = await Promise.all([fromPod(address, port), fromHost(address, port)]);
        expect(answers, urlOf(address, port)).toEqual(['web\n', 'web\n']);
      }
      for (const [address, port] of onHost) expect(await fromLan(address, port)).toBe('web\n');
      expect(await succeed('exec', 'web', '--', 'wget', '-qO-', urlOf(clusterIps[index], 8000))).toBe('web\n');
    },
  );

  test('a host port at :: is not open over IPv4', async () => {
    expect(await fromLan(HOSTS.IPv6, 8091)).toBe('web\n');
    await expect(fromLan(HOSTS.IPv4, 8091)).rejects.toMatchObject({ code: 7 });
  });

  test("the LAN sees the host's address, and the host sees the Pod's", async () => {
    await Promise.all([serve('lan'), serve(undefined, 8092)]);
    for (const family of families) expect(await fromPod(LANS[family], 80)).toBe(HOSTS[family]);
    expect(await fromPod(HOSTS.IPv6, 8092)).toMatch(/^fd00:181::/);
  });

  test('a Pod finds Services by name, and trusts the API', async () => {
    for (const family of families) {
      for (const url of ['http://web:8000', 'http://members:8080'])
        expect(await inClient(...CURL, `--${family.toLowerCase()}`, url)).toBe('web\n');
    }
    const account = '/var/run/secrets/kubernetes.io/serviceaccount';
    const curl = `${CURL.join(' ')} --fail --cacert ${account}/ca.crt -H "Authorization: Bearer $(cat ${account}/token)"`;
    for (const url of ['https://kubernetes.default.svc', 'https${KUBERNETES_PORT#tcp}'])
      expect(await inClient('sh', '-c', `${curl} ${url}/version`)).toContain('"major"');
  });

  test('port-forward reaches a server that listens only on ::1', async ({ onTestFinished }) => {
    const forwarding = startLxpod(['port-forward', 'pod/web', '8093:8081']);
    onTestFinished(() => forwarding.kill() && forwarding.ended);
    await forwarding.printed('[::1]:8093');
    expect(await fromHost('::1', 8093)).toBe('web\n');
  });

  test.runIf(families.length === 2)('systemd-networkd keeps both addresses and both default routes', async () => {
    const userData = `#!/bin/sh
      printf '[Match]\\nName=eth0\\n[Network]\\nDHCP=true\\n' >/etc/systemd/network/eth0.network
      systemctl restart systemd-networkd; /lib/systemd/systemd-networkd-wait-online
      systemd-run python3 -m http.server --bind :: 80`.replace(/^ +/gm, '');
    const system = {
      name: 'main',
      image: 'local/debian',
      env: [{ name: 'user-data', value: userData }],
      readinessProbe: { tcpSocket: { port: 80 }, periodSeconds: 1 },
    };
    await succeed('apply', '-f', manifestFile(pod('system', system)));
    await succeed('wait', 'pod/system', '--for=condition=Ready', '--timeout=100s');
    const inSystem = (script) => succeed('exec', 'system', '--', 'sh', '-c', script);
    expect(await inSystem('ip -4 route show default; ip -6 route show default')).toMatch(
      /via 10\.181\.0\.1 [^]*via fd00:181::1 /,
    );
    for (const address of ipsOf((await get('pod', 'system')).status.podIPs))
      expect(await fromPod(address, 80)).toContain('Directory listing');
  });
});
