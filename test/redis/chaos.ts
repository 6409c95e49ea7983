// Seeded sequences of faults, for a cluster that runs.
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { DEATHS, soon } from './cluster.ts';
import { processesIn, signal } from './site.ts';

/** Each fault hits one Pod, and may return a function that undoes it. */
const FAULTS = {
  pause: (pod) => {
    const processes = processesIn(pod);
    signal(processes, 'SIGSTOP');
    return () => signal(processes, 'SIGCONT');
  },
  partition: (pod, cluster) => cluster.cutOff(pod),
  'kill server': DEATHS['its server is killed'],
  'kill containers': DEATHS['its containers are killed'],
  'delete Pod': DEATHS['its Pod is deleted by force'],
  'lose disk': (pod, cluster) => cluster.loseDisk(pod),
  'kill operator': (_, cluster) => cluster.site.killOperator(cluster.name),
};

/** Killing containers is rare, because kubelet's back-off would then keep a Pod down for minutes. */
const WEIGHTS = { pause: 4, partition: 3, 'kill server': 6, 'kill containers': 1, 'delete Pod': 2, heal: 3 };

/** Rounds of faults. A node is given by its distance from the primary at the round's start. */
export function roundsOf(seed, count, { nodes = 3, withOperator = false } = {}) {
  const weights = Object.entries({ ...WEIGHTS, 'lose disk': 1, ...(withOperator && { 'kill operator': 1 }) });
  const fault = fc.record({
    kind: fc.oneof(...weights.map(([kind, weight]) => ({ arbitrary: fc.constant(kind), weight }))),
    node: fc.nat(nodes - 1),
    thenMs: fc.constantFrom(0, 0, 300, 1500, 5000),
  });
  return fc.sample(fc.noBias(fc.array(fault, { minLength: 3, maxLength: 7 })), { seed, numRuns: count });
}

/** Injects the faults, and then undoes those that can be undone. A majority of the disks stays intact. */
export async function strike(cluster, faults) {
  const { primary } = await cluster.running();
  const { length: nodes } = await cluster.pods();
  const first = Number(primary.split('-').at(-1));
  const [repairs, lost] = [[], new Set()];
  // A replaced Pod no longer has its fault, and a fault can't be injected into a Pod that is just starting.
  const attempt = (action) =>
    Promise.resolve()
      .then(action)
      .catch(() => undefined);
  const heal = () => Promise.all(repairs.splice(0).map(attempt));
  for (const { kind, node, thenMs } of faults) {
    const pod = `${cluster.name}-${(first + node) % nodes}`;
    if (kind === 'heal') await heal();
    else if (kind !== 'lose disk' || 2 * lost.add(pod).size < nodes) {
      const repair = await attempt(() => FAULTS[kind](pod, cluster));
      if (typeof repair === 'function') repairs.push(repair);
    }
    await sleep(thenMs);
  }
  await heal();
  await soon(() => cluster.ask('PING'));
}
