// The time from the command to a Pod's first output, beside `podman kube play`, with the image on hand.
//
//   test/host/run incus -- npx tsx bench/run.ts
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { run, scratchDirectory } from '../test/e2e/support/host.ts';
import { manifestFile } from '../test/e2e/support/lxpod.ts';
import { archive } from '../test/support/oci.ts';
import { bulkyImage } from './bulky-image.ts';
import { describeMachine, measureInterleaved, report } from './measure.ts';

const SMALL = 'docker.io/library/busybox:1.36';
const LARGE = 'localhost/large:1';
const directory = scratchDirectory();

// `podman kube play` doesn't show output, so each Pod also reports to this server as soon as it has printed.
const server = createServer((socket) => socket.end());
await once(server.listen(0, '192.0.2.2'), 'listening');

const podFile = (image) =>
  manifestFile({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'bench' },
    spec: {
      restartPolicy: 'Never',
      containers: [{ name: 'main', image, command: ['sh', '-c', `echo hello; nc 192.0.2.2 ${server.address().port}`] }],
    },
  });

/** The milliseconds until the Pod reports or, with `onStdout`, until the command itself prints. */
async function firstOutput([program, ...args], { onStdout = false } = {}) {
  const begun = performance.now();
  const child = spawn(program, args, { stdio: ['ignore', 'pipe', 'pipe'] });
  const seen = (onStdout ? once(child.stdout, 'data') : once(server, 'connection')).then(
    () => performance.now() - begun,
  );
  let errors = '';
  child.stdout.resume();
  child.stderr.on('data', (text) => (errors += text));
  const [status] = await once(child, 'close');
  if (status !== 0) throw new Error(`${program} failed: ${errors}`);
  return seen;
}

// Root may lack the right to raise limits here, which podman's defaults need.
process.env.CONTAINERS_CONF = `${directory}/containers.conf`;
writeFileSync(
  process.env.CONTAINERS_CONF,
  '[containers]\ndefault_ulimits = []\n[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\n',
);
writeFileSync(`${directory}/large.tar`, archive({ [LARGE]: bulkyImage(1000) }));
run('lxpod', 'image', 'import', `${directory}/large.tar`);
run('lxpod', 'image', 'pull', SMALL);
run('podman', 'pull', SMALL);
const [small, large] = [podFile(SMALL), podFile(LARGE)];

console.log(describeMachine());
const results = await measureInterleaved({
  'podman kube play': async () => {
    const time = await firstOutput(['podman', 'kube', 'play', small]);
    run('podman', 'pod', 'rm', '--force', '--time=0', 'bench');
    return time;
  },
  'lxpod run': () => firstOutput(['lxpod', 'run', small]),
  'lxpod run, on its stdout': () => firstOutput(['lxpod', 'run', small], { onStdout: true }),
  'lxpod run, 1 GB image': () => firstOutput(['lxpod', 'run', large]),
});
report("A Pod's first output", results, { against: 'podman kube play' });
server.close();
