// What a device plugin's Pods see. The same steps run on one machine and under a real kubelet.
import { writeFileSync } from 'node:fs';
import { expect } from 'vitest';
import { startPlugin } from '../../support/device-plugin.ts';
import { loopDevice, writeCdiSpec } from './devices.ts';
import { eventually, scratchDirectory } from './host.ts';
import { IDLE, pod, shell } from './pods.ts';

export const SERVE = `trap "exit 0" TERM; echo end; ${IDLE}`;
export const wanting = (resource, count = 1) => ({ resources: { limits: { [resource]: String(count) } } });

const soon = (check) => eventually(check, { intervalMs: 250, timeoutMs: 100_000 });

/** Each step takes a cluster, which has `create(pod)`, `remove(name)`, `getPod(name)`, `log(name)` and `getNode()`. */
export function clusterChecks({ getPod, log, getNode }) {
  return {
    logged: (name, expected) => soon(async () => expect(await log(name)).toMatch(expected)),
    status: (name, expected) => soon(async () => expect((await getPod(name)).status).toMatchObject(expected)),
    pending: (name, resource) =>
      soon(async () => {
        const message = expect.stringContaining(`0/1 nodes are available: 1 Insufficient ${resource}.`);
        const conditions = [{ reason: 'Unschedulable', message }];
        expect((await getPod(name)).status).toMatchObject({ phase: 'Pending', conditions });
      }),
    counts: (resource, ...expected) =>
      soon(async () => {
        const { capacity, allocatable } = (await getNode()).status;
        expect([capacity[resource], allocatable[resource]]).toEqual(expected.map(String));
      }),
  };
}

/** `form` is how the plugin answers: `plain`, `cdi` or `annotation`. The second Pod is a system container. */
export async function handsOverOneDevice(cluster, form, onFinished) {
  const { logged, pending, counts } = clusterChecks(cluster);
  const [resource, first, second] = [`vendor.example/${form}`, `${form}-first`, `${form}-second`];
  const disk = loopDevice(`disk\n`);
  const hostPath = `${scratchDirectory()}/driver`;
  writeFileSync(hostPath, 'driver\n');
  const edits = {
    env: ['DEVICE=only'],
    deviceNodes: [{ path: '/dev/gpu', hostPath: disk.path }],
    mounts: [{ hostPath, containerPath: '/driver', options: ['bind', 'ro'] }],
  };
  const answers = {
    plain: {
      envs: { DEVICE: 'only', OWN: 'plugin' },
      devices: [{ hostPath: disk.path, containerPath: '/dev/gpu', permissions: 'rw' }],
      mounts: [{ hostPath, containerPath: '/driver', readOnly: true }],
    },
    cdi: { cdiDevices: [{ name: `${resource}=only` }] },
    annotation: { annotations: { 'cdi.k8s.io/test': `${resource}=only` } },
  };
  onFinished(disk.detach);
  onFinished(writeCdiSpec(resource, { only: edits }));

  const script = `head -1 /dev/gpu; cat /driver; echo $DEVICE $OWN; touch /driver 2>/dev/null || ${SERVE}`;
  const user = shell(script, { ...wanting(resource), env: [{ name: 'OWN', value: 'pod' }] });
  await cluster.create(pod(first, user));
  await pending(first, resource);
  const plugin = startPlugin(resource, ['only'], { answer: () => answers[form], preStartRequired: true });
  onFinished(plugin.stop);
  await logged(first, /^disk\ndriver\nonly pod\nend\n?$/);
  await cluster.create(pod(second, { ...user, image: 'local/small' }));
  await Promise.all([pending(second, resource), counts(resource, 1, 1)]);
  await cluster.remove(first);
  await logged(second, /^disk\ndriver\nonly pod\nend\n?$/);
  expect(plugin.calls).toEqual(['allocate only', 'preStart only', 'allocate only', 'preStart only']);
  plugin.stop();
  await Promise.all([counts(resource, 1, 0), cluster.remove(second)]);
}

export async function choosesDevices(cluster, onFinished) {
  const { logged, status, counts } = clusterChecks(cluster);
  const resource = 'vendor.example/choice';
  const answer = (ids) => (ids.includes('a') ? expect.fail('a is on fire') : { envs: { IDS: ids.join() } });
  const prefer = ({ available, size }) => available.toSorted().slice(-size);
  const plugin = startPlugin(resource, [], { answer, prefer });
  onFinished(plugin.stop);
  plugin.report({ a: 'Healthy', b: 'Healthy', c: 'Healthy', d: 'Unhealthy' });
  await counts(resource, 4, 3);

  const initContainers = [
    shell(SERVE, { name: 'sidecar', restartPolicy: 'Always', ...wanting(resource) }),
    shell('true', { name: 'init', ...wanting(resource) }),
  ];
  const main = { ...shell(`echo "$0"; ${SERVE}`, wanting(resource)), args: ['got $(IDS)'] };
  await cluster.create(pod('chooser', main, { initContainers }));
  await logged('chooser', 'got b');
  expect(plugin.calls).toEqual(['allocate c', 'allocate b', 'allocate b']);

  await cluster.create(pod('unlucky', shell(SERVE, wanting(resource))));
  const message = expect.stringMatching(
    /^Pod was rejected: Allocate failed due to .*a is on fire, which is unexpected$/,
  );
  await status('unlucky', { phase: 'Failed', reason: 'UnexpectedAdmissionError', message });
}

export async function ignoresPodAnnotations(cluster, onFinished) {
  onFinished(writeCdiSpec('vendor.example/private', { only: { env: ['STOLEN=yes'] } }));
  const annotations = { 'cdi.k8s.io/mine': 'vendor.example/private=only' };
  await cluster.create({ ...pod('asker', shell('echo "[$STOLEN]"')), metadata: { name: 'asker', annotations } });
  await clusterChecks(cluster).logged('asker', '[]');
}
