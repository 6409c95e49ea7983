// lxpod and containerd behind one interface: through crictl, as a person would, or from a connected client, as kubelet.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { criClient } from '../../test/support/cri-client.ts';
import { eventually, runAsync, scratchDirectory } from '../../test/e2e/support/host.ts';

const SOCKETS = { containerd: '/run/containerd/containerd.sock', lxpod: '/run/lxpod.sock' };
/** Both runtimes may go on cleaning up after they respond, which must not count against the other one. */
const SETTLING_MS = 600;
const RUN = ['run', '--no-pull'];

export async function startContenders() {
  const daemon = spawn('lxpod', ['serve', '--log-level=warn'], { stdio: 'inherit' });
  const contenders = Object.entries(SOCKETS).map(([name, socket]) => contender(name, socket, criClient));
  for (const { crictl } of contenders) await eventually(() => crictl('pull', 'busybox'));
  return {
    contenders,
    stop: async () => {
      for (const { client } of contenders) client.close();
      daemon.kill();
      await once(daemon, 'exit');
    },
  };
}

function contender(name, socket, criClient) {
  const directory = scratchDirectory();
  const client = criClient(socket);
  const command = ['crictl', '-r', `unix://${socket}`, '-t', '120s'];
  const crictl = async (...args) => (await runAsync(...command, ...args)).trim();
  const jsonFile = (value) => {
    const path = `${directory}/${randomUUID()}.json`;
    writeFileSync(path, JSON.stringify(value));
    return path;
  };

  return {
    name,
    client,
    crictl,
    /** Writes a Pod's files. `start` then makes kubelet's three calls, and returns the container's ID. */
    prepare(argv = ['sleep', '10000']) {
      const uid = randomUUID();
      const linux = { security_context: { namespace_options: { pid: 1 } } };
      const pod = jsonFile({
        metadata: { name: uid, namespace: 'bench', uid },
        log_directory: directory,
        linux: { ...linux, cgroup_parent: `/bench/${uid}` },
      });
      const image = { image: 'busybox' };
      const container = jsonFile({ metadata: { name: 'main' }, image, command: argv, log_path: `${uid}.log`, linux });
      const files = [container, pod];
      return { files, log: `${directory}/${uid}.log`, start: () => crictl(...RUN, ...files) };
    },
    /** Starts prepared Pods, four at a time. Forking this process for each would take processor time from the runtime. */
    startAll(pods) {
      const list = `${directory}/pods`;
      writeFileSync(list, pods.flatMap(({ files }) => files).join('\0'));
      return runAsync('xargs', '--null', `--arg-file=${list}`, '--max-args=2', '--max-procs=4', ...command, ...RUN);
    },
    async clear() {
      const { items } = await client.listPodSandbox();
      await fourAtATime(items, async ({ id: podSandboxId }) => {
        await client.stopPodSandbox({ podSandboxId });
        await client.removePodSandbox({ podSandboxId });
      });
      await this.settle(items.length);
    },
    settle: (pods = 1) => sleep(SETTLING_MS + 60 * pods),
  };
}

async function fourAtATime(items, work) {
  const rest = items.values();
  const worker = async () => {
    for (const item of rest) await work(item);
  };
  await Promise.all([worker(), worker(), worker(), worker()]);
}
