// The node as monitoring tools see it: the kubelet's port, and the logs in /var/log.
import { existsSync, readdirSync, readFileSync, readlinkSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { loadCredentials } from '../../src/apiserver/server/certificates.ts';
import { pathsFromEnv } from '../../src/base/host/paths.ts';
import { NETWORK_POLICIES } from '../../src/kube/types/networking.ts';
import { networkPolicy } from '../support/api.ts';
import { parseMetrics } from '../support/metrics.ts';
import { eventually, run, runAsync, scratchDirectory } from './support/host.ts';
import { addLan, HOST, removeLan } from './support/lan.ts';
import {
  client,
  configMaps,
  create,
  logOf,
  nodes,
  pods,
  READY,
  startAgent,
  statusOf,
  stopAgent,
  untilLogged,
} from './support/local-pods.ts';
import { lxpod, manifestFile, succeed } from './support/lxpod.ts';
import { get, serve } from './support/network-pods.ts';
import { IDLE, mounts, pod, shell } from './support/pods.ts';

/** curl's exit code. */
const REFUSED = 7;
const MiB = 2 ** 20;
const RBAC = 'rbac.authorization.k8s.io';
const directory = scratchDirectory();
const scraper = manifestFile(
  { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'scraper' } },
  {
    apiVersion: `${RBAC}/v1`,
    kind: 'ClusterRoleBinding',
    metadata: { name: 'scraper' },
    roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'system:monitoring' },
    subjects: [{ kind: 'ServiceAccount', name: 'scraper', namespace: 'default' }],
  },
  {
    apiVersion: 'v1',
    kind: 'PersistentVolumeClaim',
    metadata: { name: 'measured' },
    spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '16Mi' } } },
  },
);

let daemon, node, nodeIp, token, uid;
const advertisedPort = async () => (await nodes.get(node)).status.daemonEndpoints.kubeletEndpoint.Port;
const throughProxy = (path) => succeed('get', '--raw', `/api/v1/nodes/${node}/proxy${path}`);
/** Returns the status code. The server's certificate must be from the authority that Pods trust. */
async function codeOf(path, flags = [], port = 10250) {
  const output = ['--output', '/dev/null', '--write-out', '%{http_code}', '--cacert', `${directory}/ca`];
  return Number(await runAsync('curl', '--silent', ...output, ...flags, `https://${nodeIp}:${port}${path}`));
}

beforeAll(async () => {
  daemon = await startAgent();
  const [{ metadata, status }] = (await nodes.list()).items;
  [node, nodeIp] = [metadata.name, status.addresses[0].address];
  await succeed('apply', '-f', scraper);
  const script = `dd if=/dev/zero of=/memory/a bs=1M count=8; dd if=/dev/zero of=/disk/a bs=1M count=2; echo up; ${IDLE}`;
  const volumes = [
    { name: 'memory', emptyDir: { medium: 'Memory' } },
    { name: 'disk', emptyDir: {} },
    { name: 'data', persistentVolumeClaim: { claimName: 'measured' } },
  ];
  const main = shell(script, {
    ...mounts('memory', 'disk', 'data'),
    resources: { limits: { cpu: '500m', memory: '64Mi' } },
    readinessProbe: { exec: { command: ['true'] } },
  });
  await create(pod('measured', main, { volumes }));
  await statusOf('measured', READY);
  await untilLogged('measured', /up/);
  ({ uid } = (await pods.get('measured')).metadata);
  writeFileSync(`${directory}/ca`, (await configMaps.get('kube-root-ca.crt')).data['ca.crt']);
  const path = '/api/v1/namespaces/default/serviceaccounts/scraper/token';
  token = (await client.json({ method: 'POST', path, body: { spec: {} } })).status.token;
});
afterAll(async () => {
  await pods.delete('measured', { gracePeriodSeconds: 1 }).catch(() => {});
  await succeed('delete', '-f', scraper);
  await stopAgent(daemon);
});

describe("the kubelet's pages", () => {
  const container = { namespace: 'default', pod: 'measured', container: 'main' };

  test('/metrics/cadvisor has a row for the host, the Pod, its network and its container', async () => {
    const { sum } = parseMetrics(await throughProxy('/metrics/cadvisor'));
    const rows = [container, { pod: 'measured', container: '', image: '' }, { id: '/' }];
    const memory = rows.map((labels) => sum('container_memory_usage_bytes', labels));
    expect(memory[0]).toBeGreaterThan(8 * MiB);
    expect(memory[1]).toBeGreaterThan(8 * MiB);
    expect(memory[2]).toBeGreaterThan(memory[1]);
    expect(memory[2]).toBeLessThan(sum('machine_memory_bytes'));
    expect(sum('container_spec_memory_limit_bytes', container)).toBe(64 * MiB);
    expect(sum('container_spec_cpu_quota', container) / sum('container_spec_cpu_period', container)).toBe(0.5);
    for (const name of ['cpu_usage_seconds_total', 'cpu_cfs_periods_total', 'fs_usage_bytes', 'threads'])
      expect(sum(`container_${name}`, container), name).toBeGreaterThan(0);
    expect(sum('container_network_transmit_bytes_total', { pod: 'measured', interface: 'eth0' })).toBeGreaterThan(0);
  });

  test('/metrics/resource has the timestamps that metrics-server needs', async () => {
    const page = await throughProxy('/metrics/resource');
    const labels = '{container="main",namespace="default",pod="measured"}';
    for (const series of ['node_cpu_usage_seconds_total', `container_memory_working_set_bytes${labels}`])
      expect(page).toMatch(new RegExp(`^${series} [\\d.]+ \\d{13}$`, 'm'));
  });

  test('/metrics and /metrics/probes count Pods, claims and probes', async () => {
    const { sum } = parseMetrics((await throughProxy('/metrics')) + (await throughProxy('/metrics/probes')));
    expect(sum('kubelet_running_pods')).toBeGreaterThan(0);
    expect(sum('kubelet_runtime_operations_total', { operation_type: 'run_podsandbox' })).toBeGreaterThan(0);
    expect(sum('kubelet_volume_stats_capacity_bytes', { persistentvolumeclaim: 'measured' })).toBeGreaterThan(0);
    expect(sum('prober_probe_total', { ...container, pod_uid: uid, result: 'successful' })).toBeGreaterThan(0);
  });

  test("/stats/summary counts a volume on disk as the Pod's ephemeral storage, and one in memory as its memory", async () => {
    const summary = JSON.parse(await throughProxy('/stats/summary'));
    const stats = summary.pods.find(({ podRef }) => podRef.name === 'measured');
    expect([summary.node.nodeName, stats.podRef.uid, stats.network.name]).toEqual([node, uid, 'eth0']);
    expect(Math.floor(stats['ephemeral-storage'].usedBytes / MiB)).toBe(2);
    expect(stats.containers[0].memory.availableBytes).toBeLessThan(56 * MiB);
    expect(stats.volume.find(({ name }) => name === 'data').pvcRef).toEqual({ name: 'measured', namespace: 'default' });
    expect(JSON.parse(await throughProxy('/pods')).items.map(({ metadata }) => metadata.uid)).toContain(uid);
  });
});

describe('logs in /var/log', () => {
  test('a collector reads those of a run, and they go with the run', async () => {
    const script = 'cat /var/log/pods/default_collector_*/writer/0.log /var/log/containers/collector_default_writer-*';
    const collector = shell(script, { volumeMounts: [{ name: 'logs', mountPath: '/var/log', readOnly: true }] });
    const volumes = [{ name: 'logs', hostPath: { path: '/var/log' } }];
    const spec = { initContainers: [shell('echo line', { name: 'writer' })], volumes };
    const { stdout } = await lxpod(['run', manifestFile(pod('collector', collector, spec))]);
    expect(stdout.match(/Z stdout F line$/gm)).toHaveLength(2);
    expect(['pods', 'containers'].flatMap((name) => readdirSync(`/var/log/${name}`)).join()).not.toContain('collector');
  });

  test('only root reads them, and `lxpod logs` survives their removal by a real kubelet', async () => {
    const { containerID } = (await statusOf('measured')).main;
    const file = readlinkSync(`/var/log/containers/measured_default_main-${containerID.split('//')[1]}.log`);
    expect(file).toBe(`/var/log/pods/default_measured_${uid}/main/0.log`);
    expect(readFileSync(file, 'utf8')).toMatch(/ stdout F up$/m);
    expect(statSync(file)).toMatchObject({ mode: 0o100640, uid: 0, gid: 0 });
    rmSync(`/var/log/pods/default_measured_${uid}`, { recursive: true });
    await succeed('exec', 'measured', '--', 'sh', '-c', 'echo later >/proc/1/fd/1');
    await untilLogged('measured', /up\n[^]*later/);
    expect(await logOf('measured', { tailLines: 1 })).toBe('later\n');
    expect(existsSync(file)).toBe(false);
  });
});

describe("the kubelet's port", () => {
  test('takes tokens and client certificates, and asks RBAC about the subresource', async () => {
    const { admin } = await loadCredentials(pathsFromEnv());
    writeFileSync(`${directory}/admin`, admin.cert + admin.key);
    const bearer = (text) => ['--header', `Authorization: Bearer ${text}`];
    expect({
      port: await advertisedPort(),
      anonymous: await codeOf('/healthz'),
      invalid: await codeOf('/metrics', bearer('made-up')),
      metrics: await codeOf('/metrics/cadvisor', bearer(token)),
      post: await codeOf('/metrics', [...bearer(token), '--request', 'POST']),
      pods: await codeOf('/pods', bearer(token)),
      stats: await codeOf('/stats/summary', bearer(token)),
      admin: await codeOf('/pods', ['--cert', `${directory}/admin`]),
      unknown: await codeOf('/exec/a/b/c', ['--cert', `${directory}/admin`]),
    }).toEqual({
      port: 10250,
      anonymous: 401,
      invalid: 401,
      metrics: 200,
      post: 403,
      pods: 403,
      stats: 403,
      admin: 200,
      unknown: 404,
    });
  });

  test("is open to a Pod as far as its policies allow the Node's address and that port", async () => {
    const policies = client.resource(NETWORK_POLICIES, 'default');
    const canConnect = async () =>
      (await lxpod(['exec', 'measured', '--', 'sh', '-c', `nc -w 1 ${nodeIp} 10250 </dev/null`])).status === 0;
    const egress = (port) => [{ to: [{ ipBlock: { cidr: `${nodeIp}/32` } }], ports: [{ port }] }];
    expect(await canConnect()).toBe(true);
    await policies.create(networkPolicy('scrape', { podSelector: {}, policyTypes: ['Egress'], egress: egress(650) }));
    onTestFinished(() => policies.delete('scrape'));
    await eventually(async () => !(await canConnect()));
    await policies.patch('scrape', { spec: { egress: egress(10250) } });
    await eventually(canConnect);
  });

  test('is closed to other machines, and comes back after a reload of the firewall', async () => {
    addLan();
    onTestFinished(removeLan);
    run('ip', '-n', 'lan', 'route', 'add', nodeIp, 'via', HOST);
    await expect(get('lan', nodeIp, 10250)).rejects.toMatchObject({ code: REFUSED });
    run('nft', 'delete table inet lxpod-kubelet');
    await eventually(async () => (await codeOf('/healthz')) === 401);
  });

  test('is redirected only on a lease, which the daemon renews, so that a killed one cannot keep it', async () => {
    const leased = () => run('nft', 'list set inet lxpod-kubelet leased');
    expect(leased()).toMatch(/10250 expires/);
    // A resync may renew the lease between the two steps.
    await eventually(async () => {
      run('nft', 'flush set inet lxpod-kubelet leased');
      return (await get(undefined, nodeIp, 10250).catch((error) => error.code)) === REFUSED;
    });
    // What looks like a reload of the firewall brings the next resync forward.
    run('nft', 'add table inet lxpod-other; delete table inet lxpod-other');
    await eventually(async () => (await codeOf('/healthz')) === 401);
  });

  test('is left to a program that binds it, from its first connection on', async () => {
    await serve(undefined, 10250);
    expect(await get(undefined, nodeIp, 10250)).toMatch(/^[\d.]+$/);
    await eventually(async () => (await advertisedPort()) === 26250);
    expect(await codeOf('/healthz', [], 26250)).toBe(401);
    await eventually(async () => (await get(undefined, nodeIp, 10250)) === nodeIp);
  });

  test('is bound where --kubelet-address says', async () => {
    daemon.kill('SIGTERM');
    await daemon.ended;
    expect(run('nft', 'list table inet lxpod-kubelet')).not.toContain('dnat');
    daemon = await startAgent({}, ['--kubelet-address', '0.0.0.0:10251']);
    await eventually(async () => (await advertisedPort()) === 10251);
    addLan();
    onTestFinished(removeLan);
    const curl = ['curl', '--silent', '--insecure', `https://${HOST}:10251/metrics`];
    expect(await runAsync('ip', 'netns', 'exec', 'lan', ...curl)).toBe('Unauthorized');
  });
});
