// The long form of the seeded faults: REDIS_ROUNDS rounds from REDIS_SEED, on REDIS_NODES nodes, with kills of the operator.
import { expect, onTestFinished, test } from 'vitest';
import { roundsOf, strike } from './chaos.ts';
import { Cluster, Writer } from './cluster.ts';
import { openSite } from './site.ts';

const { REDIS_ROUNDS = 0, REDIS_SEED = 1, REDIS_NODES = 3 } = process.env;
const [rounds, seed, nodes] = [REDIS_ROUNDS, REDIS_SEED, REDIS_NODES].map(Number);

test.runIf(rounds > 0)(
  `no confirmed write is lost, with seed ${seed}`,
  { timeout: (rounds + 1) * 600_000 },
  async () => {
    const site = await openSite();
    onTestFinished(() => site.close());
    await Promise.all([site.addNamespace('chaos'), site.addVolumes(nodes)]);
    const cluster = new Cluster(site, 'chaos');
    await cluster.create({ nodes });
    const writer = new Writer(cluster, { replicas: (nodes - 1) / 2 });
    onTestFinished(() => writer.stop());
    for (const [index, faults] of roundsOf(seed, rounds, { nodes, withOperator: true }).entries()) {
      const story = faults.map(({ kind, node, thenMs }) => `${kind} ${node} +${thenMs}`).join(', ');
      const start = performance.now();
      await strike(cluster, faults);
      expect(await writer.lost(), story).toEqual([]);
      const pause = (writer.longestPause(start) / 1000).toFixed(1);
      console.log(
        `round ${index + 1}: ${story}: ${pause} s without writes, ${writer.confirmed.length} confirmed so far`,
      );
    }
  },
);
