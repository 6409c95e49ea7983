import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect } from 'node:tls';
import { Client } from '../../../src/client/client.ts';
import { eventually, run, scratchDirectory } from './host.ts';

const [HOST, PORT] = ['192.0.2.2', 16443];
const [ETCD, ETCD_PEER] = ['http://127.0.0.1:12379', 'http://127.0.0.1:12380'];

/**
 * A real kube-apiserver with no controllers, and without the admission plugins that add cluster-only fields to a Pod.
 * With `scheduling`, the plugins Priority and DefaultTolerationSeconds stay on.
 * With `rbac`, it enforces roles, and runs the ClusterRole aggregation controller. `serviceRange` may have either family or both.
 */
export async function startKubeApiserver({ rbac = false, serviceRange = '', scheduling = false } = {}) {
  const directory = scratchDirectory();
  const token = randomUUID();
  writeFileSync(`${directory}/tokens.csv`, `${token},admin,admin,system:masters\n`);
  run('openssl', 'genrsa', '-out', `${directory}/accounts.key`, '2048');
  const start = (program, flags) => {
    const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
    const child = spawn(program, args, { cwd: directory, stdio: 'ignore' });
    return { child, ended: once(child, 'exit') };
  };
  const programs = [
    start('etcd', {
      'listen-client-urls': ETCD,
      'advertise-client-urls': ETCD,
      'listen-peer-urls': ETCD_PEER,
      'unsafe-no-fsync': true,
    }),
    start('kube-apiserver', {
      'etcd-servers': ETCD,
      'secure-port': PORT,
      'cert-dir': 'pki',
      'token-auth-file': 'tokens.csv',
      'allow-privileged': true,
      'authorization-mode': rbac ? 'RBAC' : 'AlwaysAllow',
      'service-account-key-file': 'accounts.key',
      'service-account-signing-key-file': 'accounts.key',
      'service-account-issuer': 'https://kubernetes.default.svc',
      'disable-admission-plugins': scheduling ? 'ServiceAccount' : 'ServiceAccount,DefaultTolerationSeconds,Priority',
      // The reconciler insists that the server's own address is of the primary family.
      ...(serviceRange && { 'service-cluster-ip-range': serviceRange, 'endpoint-reconciler-type': 'none' }),
    }),
  ];
  const ca = await eventually(() => readFileSync(`${directory}/pki/apiserver.crt`, 'utf8'));
  const client = new Client({
    address: `${HOST}:${PORT}`,
    connect: () => connect({ host: HOST, port: PORT, ca }),
    headers: () => ({ authorization: `Bearer ${token}` }),
  });
  await eventually(() => client.json({ path: '/api/v1/namespaces/default' }), { intervalMs: 250 });
  const kubeconfig = {
    clusters: [
      { name: 'a', cluster: { server: `https://${HOST}:${PORT}`, 'certificate-authority': 'pki/apiserver.crt' } },
    ],
    users: [{ name: 'a', user: { token } }],
    contexts: [{ name: 'a', context: { cluster: 'a', user: 'a' } }],
    'current-context': 'a',
  };
  writeFileSync(`${directory}/kubeconfig`, JSON.stringify(kubeconfig));
  if (rbac) {
    const flags = {
      kubeconfig: 'kubeconfig',
      controllers: 'clusterrole-aggregation',
      'leader-elect': false,
      'secure-port': 0,
    };
    programs.push(start('kube-controller-manager', flags));
  }
  return {
    client,
    kubeconfig: `${directory}/kubeconfig`,
    async close() {
      client.close();
      for (const { child } of programs) child.kill('SIGKILL');
      await Promise.all(programs.map(({ ended }) => ended));
    },
  };
}
