import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { eventually, runWithInput, scratchDirectory } from '../e2e/support/host.ts';

process.env.KUBECONFIG = '/etc/kubernetes/admin.conf';

/** Starts a one-node cluster on the daemon's socket, or only its control plane. Returns a function that stops it. */
export async function startCluster({ withNode = true } = {}) {
  // Its programs stay in the script's process group.
  const script = spawn('kube-up', withNode ? ['unix:///run/lxpod.sock'] : [], { detached: true, stdio: 'inherit' });
  const [status] = await once(script, 'exit');
  const stop = () => void process.kill(-Number(script.pid), 'SIGKILL');
  if (status === 0) return stop;
  stop();
  throw new Error(`kube-up exited with ${status}`);
}

/** Runs a program without blocking the other tests, and returns its output. Throws if the program fails. */
export const output = async (file, args, input) => (await runWithInput(file, args, input)).trim();

export const kubectl = (...args) => output('kubectl', args);
export const apply = (...items) =>
  output('kubectl', ['apply', '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
export const getPod = async (name) => JSON.parse(await kubectl('get', 'pod', name, '-o', 'json'));
export const shell = (pod, script, container = 'main') =>
  kubectl('exec', pod, '-c', container, '--', 'sh', '-c', script);
export const object = (kind, name, rest) => ({ apiVersion: 'v1', kind, metadata: { name }, ...rest });

/** Stands in for lxpod's own storage: a default StorageClass, and one of its volumes for each name. */
export const storageFor = (names) => [
  {
    apiVersion: 'storage.k8s.io/v1',
    kind: 'StorageClass',
    metadata: { name: 'standard', annotations: { 'storageclass.kubernetes.io/is-default-class': 'true' } },
    provisioner: 'kubernetes.io/no-provisioner',
  },
  ...names.map((name) => {
    const size = { accessModes: ['ReadWriteOnce'], capacity: { storage: '1Gi' } };
    return object('PersistentVolume', name, {
      spec: { ...size, storageClassName: 'standard', hostPath: { path: scratchDirectory() } },
    });
  }),
];

/** Like `eventually`, with a longer interval because each try starts a program. */
export const soon = (check) => eventually(check, { intervalMs: 1000, timeoutMs: 90_000 });

/** Waits for a condition or a JSONPath expression of a Pod. On a timeout, the error shows the Pod. */
export async function waitFor(name, what = 'condition=Ready') {
  await kubectl('wait', `pod/${name}`, `--for=${what}`, '--timeout=300s').catch(async (error) => {
    throw new Error(`${error.message}\n${await kubectl('describe', 'pod', name)}`);
  });
}

/** Starts a program. `printed(pattern)` waits for its output to match, and returns the match. */
export function start(file, ...args) {
  const child = spawn(file, args);
  let seen = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (seen += chunk));
  const printed = (pattern) =>
    eventually(() => {
      if (pattern.test(seen)) return pattern.exec(seen);
      throw new Error(`${args.join(' ')} has not printed ${pattern}, but:\n${seen.slice(-2000)}`);
    });
  return { child, printed, ended: once(child, 'close').then(([status]) => status) };
}
