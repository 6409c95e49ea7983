// `helm install --wait` of the example chart, beside a one-node cluster with containerd. Both are up before the clock
// starts, and have the images. Each gets a test host of its own, and each install a new namespace.
//
//   npx tsx bench/helm.ts
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { describeMachine, report, summarize, timed } from './measure.ts';

const ROUNDS = Number(process.env.ROUNDS ?? 5);
const IMAGES = ['docker.io/library/busybox:1.36', 'docker.io/library/nginx:latest'];
const CHART = `${import.meta.dirname}/../examples/guestbook`;

async function inside(part) {
  const { run, scratchDirectory } = await import('../test/e2e/support/host.ts');
  const { manifestFile } = await import('../test/e2e/support/lxpod.ts');
  process.env.HOME = scratchDirectory();
  const names = Array.from({ length: ROUNDS + 1 }, (_, round) => `book-${round}`);
  if (part === 'lxpod') {
    process.env.KUBECONFIG = `${process.env.HOME}/kubeconfig`;
    for (const image of IMAGES) run('lxpod', 'image', 'pull', image);
    writeFileSync(process.env.KUBECONFIG, run('lxpod', 'kubeconfig'), { mode: 0o600 });
  } else {
    const { storageFor } = await import('../test/kubelet/cluster.ts');
    for (const image of IMAGES) run('ctr', '--namespace', 'k8s.io', 'image', 'pull', image);
    execFileSync('kube-up', ['unix:///run/containerd/containerd.sock'], { stdio: 'ignore' });
    run('kubectl', 'apply', '-f', manifestFile(...storageFor(names)));
  }
  const samples = [];
  for (const name of names)
    samples.push(await timed(() => run('helm', 'install', 'book', CHART, '-n', name, '--create-namespace', '--wait')));
  // The first also installs the CRD, and warms Helm's caches.
  console.log(JSON.stringify(samples.slice(1)));
}

function onHost(service, part) {
  const command = [service, '--', process.execPath, ...process.execArgv, import.meta.filename, part];
  const options = { encoding: 'utf8', stdio: ['ignore', 'pipe', 'inherit'] };
  return summarize(JSON.parse(execFileSync(`${import.meta.dirname}/../test/host/run`, command, options)));
}

if (process.argv[2]) await inside(process.argv[2]);
else {
  const engine = (process.env.LXPOD_ENGINE ??= 'incus');
  console.log(describeMachine());
  const summaries = { lxpod: onHost(engine, 'lxpod'), 'kubelet and containerd': onHost('containerd', 'cluster') };
  report('helm install --wait', summaries, { against: 'kubelet and containerd' });
}
