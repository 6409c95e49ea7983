// Compares a system container's start on a `dir` pool with the engine's own `launch`, and times a kept root's restart.
//
//   test/host/run incus -- npx tsx bench/system-start.ts
import { randomUUID } from 'node:crypto';
import { statSync } from 'node:fs';
import { CLIENT, ENGINE, eventually, runAsync } from '../test/e2e/support/host.ts';
import { manifestFile, succeed } from '../test/e2e/support/lxpod.ts';
import { compare, describeMachine, timed } from './measure.ts';

const KEPT = { 'lxpod.io/keep-root': 'true' };
const pod = (name, annotations) =>
  manifestFile({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name, annotations },
    spec: { terminationGracePeriodSeconds: 0, containers: [{ name: 'system', image: 'local/debian' }] },
  });

/** Waits until the Pod's instance is gone, so that its removal doesn't slow the next sample. */
async function remove(name) {
  await succeed('delete', 'pod', name);
  await eventually(
    async () => !(await runAsync(CLIENT, 'list', name, '--format=csv', '--columns=s')).includes('RUNNING'),
  );
}

const startPod = (name, file) =>
  timed(async () => {
    await succeed('apply', '-f', file);
    await succeed('wait', `pod/${name}`, '--for=condition=Ready');
  });

const launch = {
  name: `${CLIENT} launch`,
  async sample() {
    const time = await timed(() => runAsync(CLIENT, 'launch', 'debian', 'peer'));
    await runAsync(CLIENT, 'delete', '--force', 'peer');
    return time;
  },
};
const fresh = {
  name: 'lxpod apply, lxpod wait',
  async sample() {
    const name = `fresh-${randomUUID().slice(0, 8)}`;
    const time = await startPod(name, pod(name));
    await remove(name);
    return time;
  },
};

/** Returns a contender that starts a new Pod on a kept root with these files added. It fails if the root was copied. */
async function keptRoot(name, title, fill) {
  const file = pod(name, KEPT);
  await startPod(name, file);
  await succeed('exec', name, '--', 'sh', '-ec', `${fill}; touch /root/mark; sync`);
  const instance = (await runAsync(CLIENT, 'list', name, '--format=csv', '--columns=n')).trim();
  const inode = () => statSync(`/var/lib/${ENGINE}/containers/${instance}/rootfs/root/mark`).ino;
  const first = inode();
  await remove(name);
  return {
    name: title,
    async sample() {
      const time = await startPod(name, file);
      if (inode() !== first) throw new Error('the root was copied');
      await remove(name);
      return time;
    },
  };
}

console.log(describeMachine());
await compare('Start a system container', [launch, fresh], ({ sample }) => sample(), { rounds: 9 });
const BULK = 'head -c 2G /dev/urandom >/root/bulk; mkdir /root/many; cd /root/many; seq 200000 | xargs touch';
const roots = [
  await keptRoot('small', 'as the image', 'true'),
  await keptRoot('large', 'with 2 GB and 200,000 files more', BULK),
];
await compare('Start a Pod on a kept root', roots, ({ sample }) => sample(), { rounds: 9 });
