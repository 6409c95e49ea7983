// The benchmarks that run one Pod at a time.
import { rmSync, statSync } from 'node:fs';
import { eventually, run } from '../../test/e2e/support/host.ts';
import { compare, timed } from '../measure.ts';

const GIGABYTE = 1e9;

export async function start(contenders) {
  await compare('Start a Pod: crictl run', contenders, async (runtime) => {
    const time = await timed(runtime.prepare().start);
    await runtime.clear();
    return time;
  });
}

export async function remove(contenders) {
  await compare('Stop and remove a Pod: crictl rmp --force', contenders, async (runtime) => {
    await runtime.prepare().start();
    const [{ id }] = (await runtime.client.listPodSandbox()).items;
    const time = await timed(() => runtime.crictl('rmp', '--force', id));
    await runtime.settle();
    return time;
  });
}

export async function exec(contenders) {
  const ids = new Map();
  for (const runtime of contenders) ids.set(runtime, await runtime.prepare().start());
  const ways = {
    'ExecSync, from a connected client': ({ client }, containerId) => client.execSync({ containerId, cmd: ['true'] }),
    'Exec: crictl exec --sync': ({ crictl }, id) => crictl('exec', '--sync', id, 'true'),
    'Exec, with streams: crictl exec': ({ crictl }, id) => crictl('exec', id, 'true'),
    "crictl's own share of each figure: crictl version": ({ crictl }) => crictl('version'),
  };
  for (const [title, way] of Object.entries(ways))
    await compare(title, contenders, (runtime) => timed(() => way(runtime, ids.get(runtime))), { rounds: 41 });
  for (const runtime of contenders) await runtime.clear();
}

export async function log(contenders) {
  const command = ['sh', '-c', `yes ${'x'.repeat(99)} | head -c ${GIGABYTE}`];
  const sample = async (runtime) => {
    const pod = runtime.prepare(command);
    run('sync');
    const time = await timed(async () => {
      const containerId = await pod.start();
      const ended = async () => (await runtime.client.containerStatus({ containerId })).status.finishedAt > 0n;
      await eventually(ended, { timeoutMs: 600_000 });
    });
    if (statSync(pod.log).size < GIGABYTE) throw new Error(`${runtime.name} lost output`);
    rmSync(pod.log);
    await runtime.clear();
    return time;
  };
  await compare('Log 1 GB, in lines of 100 bytes', contenders, sample, { rounds: 3, warmUps: 0 });
}
