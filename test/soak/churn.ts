// The background load during faults: Pods are created and deleted, one keeps running, and a ConfigMap is updated.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { configMap } from '../e2e/support/pods.ts';
import * as life from './life-cycles.ts';
import { eventuallySlow } from './node.ts';
import { randomFor } from '../support/random.ts';

const { retryUntilAnswered, create, removePod, runsOf, statusOf } = life;
let born = 0;

/** Keeps `concurrency` Pods alive at a time, until `stop()` is called or `maxPods` have been started. */
export function startChurn(node, { seed, concurrency, maxPods = Infinity, kinds = Object.keys(life.LIVES) }) {
  const failures = [];
  let begun = 0;

  async function live(number) {
    const random = randomFor(seed, `life ${number}`);
    const kind = random.pick(kinds);
    const name = `${kind}-${number}`;
    const { fullDisks, diskIsFull } = churn;
    const lostOutput = () => diskIsFull || churn.fullDisks > fullDisks;
    try {
      await life.LIVES[kind]({ node, name, number, random, lostOutput });
    } catch (error) {
      const found = error.actual === undefined ? '' : `\nfound ${JSON.stringify(error.actual)}`;
      const status = JSON.stringify((await node.pods.get(name).catch(() => ({}))).status?.containerStatuses);
      failures.push(
        `${name}: ${error.message}${found}\n${status}\n${await retryUntilAnswered(() => node.eventsOf(name))}`,
      );
      console.error(failures.at(-1));
    }
    await removePod(node, name).catch((error) => failures.push(`${name} is not removed: ${error.message}`));
    churn.lives++;
  }

  const churn = {
    lives: 0,
    /** Output is dropped while the disk is full, so the log of a Pod that ran then may lack lines. */
    fullDisks: 0,
    diskIsFull: false,
    /** Throws if anything has failed since the last check. */
    check: () => expect(failures.splice(0)).toEqual([]),
    /** Waits until one more Pod has completed its life cycle. */
    async waitForNextPod() {
      const { lives } = churn;
      await eventuallySlow(() => churn.lives > lives);
      churn.check();
    },
    async ended() {
      await running;
      churn.check();
    },
    stop() {
      begun = Infinity;
      return churn.ended();
    },
  };
  const runPods = async () => {
    while (begun++ < maxPods) await live(born++);
  };
  const running = Promise.all(Array.from({ length: concurrency }, runPods));
  return churn;
}

/** Starts a Pod that prints a counter. `check()` throws if it was ever restarted, or if a line is missing. */
export async function startCounterPod(node, name) {
  const script = 'trap exit TERM; i=0; while :; do echo $((i += 1)); usleep 100000; done';
  await create(node.pods, life.ledgerPod(name, life.ledgerContainer(name, script), { restartPolicy: 'Always' }));
  const { main, podIP } = await statusOf(node, name, (status) => life.isRunning(status) && status.podIP);
  const lines = async () => (await node.logOf(name)).match(/^\d+$/gm).map(Number);
  let whole = 0;
  return {
    /** With `afterGap`, lines from before this call may be missing. */
    async check({ afterGap } = {}) {
      const before = (await eventuallySlow(lines)).length;
      const now = await eventuallySlow(async () => {
        const all = await lines();
        return all.length > before && all;
      });
      if (afterGap) whole = now.length - 1;
      const first = whole === 0 ? 1 : now[whole];
      expect(now.slice(whole).findIndex((line, at) => line !== first + at)).toBe(-1);
      const status = await statusOf(node, name, life.isRunning);
      expect([status.main.containerID, status.podIP, runsOf(name)]).toEqual([main.containerID, podIP, ['main']]);
      return now.length;
    },
    end: () => removePod(node, name),
  };
}

/** Keeps incrementing a ConfigMap. The returned function stops that, and throws if an acknowledged write was lost. */
export function startWriter(node) {
  let isStopped = false;
  const writing = (async () => {
    await create(node.configMaps, configMap('counter', { count: '0' }));
    let count = 0;
    do {
      const data = { count: String(++count) };
      await retryUntilAnswered(() => node.configMaps.patch('counter', { data }));
      await sleep(50);
      expect((await retryUntilAnswered(() => node.configMaps.get('counter'))).data).toEqual(data);
    } while (!isStopped);
    await life.remove(node.configMaps, 'counter');
    return count;
  })();
  writing.catch(() => {});
  return () => {
    isStopped = true;
    return writing;
  };
}
