// A Redis cluster's speed through its Service, and how long writes stop when its primary is killed.
//
//   test/host/run incus -- npx tsx bench/redis.ts [speed] [failover]
//
// REDIS_SITE=kubelet runs it under kubelet, and KILLS sets the number of kills.
import { loadavg } from 'node:os';
import { runAsync } from '../test/e2e/support/host.ts';
import { Cluster, DEATHS, killPrimary, Writer } from '../test/redis/cluster.ts';
import { openSite } from '../test/redis/site.ts';
import { describeMachine, measureInterleaved, report, summarize } from './measure.ts';

const parts = process.argv.length > 2 ? process.argv.slice(2) : ['speed', 'failover'];

async function speed(cluster) {
  const { primary } = await cluster.running();
  const hosts = { "the primary's address": await cluster.addressOf(primary), 'the Service': cluster.address };
  for (const command of ['get', 'set']) {
    const sample = (host) => async () => {
      const flags = ['-h', host, '-a', cluster.access.password, '-t', command, '-n', '30000', '--csv'];
      const stdout = await runAsync('redis-benchmark', ...flags);
      return Number(JSON.parse(`[${stdout.trim().split('\n').at(-1)}]`)[1]);
    };
    const contenders = Object.fromEntries(Object.entries(hosts).map(([name, host]) => [name, sample(host)]));
    report(
      `redis-benchmark -t ${command}`,
      await measureInterleaved(contenders, { rounds: Number(process.env.ROUNDS ?? 7) }),
      {
        against: "the primary's address",
        unit: '/s',
      },
    );
  }
}

async function failover(cluster) {
  const writer = new Writer(cluster);
  const deaths = Object.keys(DEATHS);
  const pauses = [];
  console.log('\nSeconds without a confirmed write');
  for (let kill = 0; kill < Number(process.env.KILLS ?? 8); kill++) {
    const death = deaths[kill % deaths.length];
    pauses.push((await killPrimary(cluster, writer, death)) / 1000);
    console.log(`  ${pauses.at(-1).toFixed(1).padStart(5)}  ${death}, at a load of ${loadavg()[0].toFixed(1)}`);
  }
  const lost = await writer.lost();
  await writer.stop();
  console.log(
    `  median ${summarize(pauses).median.toFixed(1)}, longest ${Math.max(...pauses).toFixed(1)}; lost ${lost.length} of ${writer.confirmed.length} confirmed writes`,
  );
  if (lost.length > 0) process.exitCode = 1;
}

console.log(describeMachine());
const site = await openSite();
try {
  await Promise.all([site.addNamespace('bench'), site.addVolumes(3)]);
  const cluster = new Cluster(site, 'bench');
  await cluster.create({ nodes: 3 });
  if (parts.includes('speed')) await speed(cluster);
  if (parts.includes('failover')) await failover(cluster);
} finally {
  await site.close();
}
