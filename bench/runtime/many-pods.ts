// The benchmarks that run on a full node.
import { readdirSync, readFileSync } from 'node:fs';
import { measureInterleaved, report, summarize, timed } from '../measure.ts';

const PODS = 110;
const LISTS = 9;
/** The first and the hundredth Pod are each the median of this many starts. */
const LONE_STARTS = 7;

export async function many(contenders) {
  const figures = {};
  const note = (title, { name }, value) => ((figures[title] ??= {})[name] ??= []).push(value);
  const fill = (runtime) => async () => {
    note('Start the first Pod', runtime, await loneStart(runtime));
    const before = memoryBesidePods();
    const pods = Array.from({ length: PODS }, () => runtime.prepare());
    const time = await timed(() => runtime.startAll(pods));
    for (let i = 0; i < LISTS; i++)
      note(`List ${PODS} Pods, with their stats`, runtime, await timed(() => list(runtime)));
    note('Memory that a Pod adds', runtime, (memoryBesidePods() - before) / PODS / 1e6);
    note(`Start a Pod beside ${PODS}`, runtime, await loneStart(runtime));
    await runtime.clear();
    return time;
  };
  const samplers = Object.fromEntries(contenders.map((runtime) => [runtime.name, fill(runtime)]));
  const against = 'containerd';
  report(`Start ${PODS} Pods, four at a time`, await measureInterleaved(samplers, { rounds: 5, warmUps: 0 }), {
    against,
  });
  for (const [title, samples] of Object.entries(figures)) {
    const summaries = Object.entries(samples).map(([name, values]) => [name, summarize(values)]);
    report(title, Object.fromEntries(summaries), { against, unit: title.startsWith('Memory') ? 'MB' : 'ms' });
  }
}

async function loneStart(runtime) {
  const times = [];
  for (let i = 0; i < LONE_STARTS; i++) {
    let id;
    const pod = runtime.prepare();
    times.push(await timed(async () => (id = await pod.start())));
    const [{ podSandboxId }] = (await runtime.client.listContainers({ filter: { id } })).containers;
    await runtime.crictl('rmp', '--force', podSandboxId);
    await runtime.settle();
  }
  return summarize(times).median;
}

async function list({ name, client }) {
  const { items } = await client.listPodSandbox();
  const { containers } = await client.listContainers();
  const { stats } = await client.listPodSandboxStats();
  if ([items, containers, stats].some(({ length }) => length !== PODS)) throw new Error(`${name} left Pods out`);
}

/** The PSS, in bytes, of all processes but the Pods' commands and this one. The daemons' growth counts. */
function memoryBesidePods() {
  const read = (pid, name) => readFileSync(`/proc/${pid}/${name}`, 'utf8');
  let total = 0;
  for (const pid of readdirSync('/proc').filter((name) => Number(name) > 0 && Number(name) !== process.pid)) {
    try {
      if (read(pid, 'comm') !== 'sleep\n') total += 1024 * /^Pss: +(\d+)/m.exec(read(pid, 'smaps_rollup'))[1];
    } catch (error) {
      if (error.code !== 'ENOENT' && error.code !== 'ESRCH') throw error;
    }
  }
  return total;
}
