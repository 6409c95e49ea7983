// From nothing running to 20 ready replicas, beside a one-node cluster with containerd; and what a Service costs.
// Each start gets a test host of its own, with the image on hand.
//
//   npx tsx bench/workloads.ts
import { execFileSync } from 'node:child_process';
import { describeMachine, measureInterleaved, report, timed } from './measure.ts';

const REPLICAS = 20;
const onHost = (service, part) => {
  const command = [service, '--', process.execPath, ...process.execArgv, import.meta.filename, part];
  return execFileSync(`${import.meta.dirname}/../test/host/run`, command, {
    encoding: 'utf8',
    stdio: ['ignore', 'pipe', 'inherit'],
  });
};
const workload = (image, replicas, more) => {
  const template = { metadata: { labels: { app: 'bench' } }, spec: { containers: [{ name: 'main', image, ...more }] } };
  const spec = { replicas, selector: { matchLabels: { app: 'bench' } }, template };
  return { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: 'bench' }, spec };
};

async function inside(part) {
  const { eventually, run } = await import('../test/e2e/support/host.ts');
  const { manifestFile } = await import('../test/e2e/support/lxpod.ts');
  const deploy = (client, ...objects) => {
    run(client, 'apply', '-f', manifestFile(...objects));
    run(client, 'rollout', 'status', 'deployment/bench');
  };
  const web = workload('nginx:1.14.2', REPLICAS);
  if (part === 'lxpod') {
    run('lxpod', 'image', 'pull', 'nginx:1.14.2');
    return console.log(await timed(() => deploy('lxpod', web)));
  }
  if (part === 'cluster') {
    run('ctr', '--namespace', 'k8s.io', 'image', 'pull', 'docker.io/library/nginx:1.14.2');
    process.env.KUBECONFIG = '/etc/kubernetes/admin.conf';
    const start = () => execFileSync('kube-up', ['unix:///run/containerd/containerd.sock'], { stdio: 'ignore' });
    return console.log(await timed(() => [start(), deploy('kubectl', web)]));
  }

  const service = {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name: 'bench' },
    spec: { selector: { app: 'bench' }, ports: [{ port: 6379 }] },
  };
  deploy('lxpod', service, workload('redis:7', 1, { args: ['redis-server', '--protected-mode', 'no'] }));
  const addresses = {
    "the Pod's own": run('lxpod', 'get', 'pods', '-o', 'jsonpath={.items[0].status.podIP}'),
    "the Service's": run('lxpod', 'get', 'service', 'bench', '-o', 'jsonpath={.spec.clusterIP}'),
  };
  await eventually(() => run('redis-cli', '-h', addresses["the Service's"], 'ping'));
  const rate = (address) =>
    Number(/"GET","([\d.]+)/.exec(run('redis-benchmark', '-h', address, '-t', 'get', '-n', '50000', '--csv'))[1]);
  const contenders = Object.fromEntries(
    Object.entries(addresses).map(([name, address]) => [name, () => rate(address)]),
  );
  report('redis-benchmark from the host, by address', await measureInterleaved(contenders), {
    against: "the Pod's own",
    unit: 'requests/s',
  });
}

if (process.argv[2]) await inside(process.argv[2]);
else {
  const engine = (process.env.LXPOD_ENGINE ??= 'incus');
  console.log(describeMachine());
  const starts = {
    lxpod: () => Number(onHost(engine, 'lxpod')),
    'kubelet and containerd': () => Number(onHost('containerd', 'cluster')),
  };
  report(
    `${REPLICAS} replicas ready`,
    await measureInterleaved(starts, { rounds: Number(process.env.ROUNDS ?? 3), warmUps: 0 }),
    {
      against: 'kubelet and containerd',
    },
  );
  console.log(onHost(engine, 'service'));
}
