// Hundreds of daemon kills and Pod life cycles. docs/internals/node.md describes the method.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startChurn, startCounterPod, startWriter } from './churn.ts';
import { killRepeatedly } from './kills.ts';
import { expectNoLeftovers, takeBaseline } from './leftovers.ts';
import { startNode } from './node.ts';
import { KILLS, KUBELET, CONCURRENCY, LIVES, SEED } from './settings.ts';

const options = { seed: SEED, concurrency: CONCURRENCY };
let node, before;
beforeAll(async () => {
  node = await startNode({ kubelet: KUBELET });
  before = await takeBaseline(node);
});
afterAll(() => node.end());

test.runIf(KILLS)(`${KILLS} kills of the daemon disturb nothing, lose nothing and repeat nothing`, async () => {
  const counterPod = await startCounterPod(node, 'witness');
  const churn = startChurn(node, options);
  const stopWriter = startWriter(node);
  await killRepeatedly(node, { seed: SEED, kills: KILLS });
  const [writes, lines] = [await stopWriter(), await counterPod.check()];
  await Promise.all([churn.stop(), counterPod.end()]).finally(() => {
    console.log(`${KILLS} kills: ${churn.lives} lives, ${writes} writes, ${lines} lines of the witness`);
  });
  await expectNoLeftovers(before);
  expect(node.log()).not.toMatch(/"level":"(error|fatal)"/);
});

test.runIf(LIVES)(`${LIVES} Pod lives leave nothing, and the daemon no larger`, async () => {
  const figures = [];
  for (let fifth = 1; fifth <= 5; fifth++) {
    await startChurn(node, { ...options, maxPods: LIVES / 5 }).ended();
    // The local API keeps Events for an hour, within a limit of their own.
    if (!KUBELET) await node.client.json({ method: 'DELETE', path: node.events.path() });
    figures.push(await node.measure());
    console.log(`after ${(fifth * LIVES) / 5} lives: ${JSON.stringify(figures.at(-1))}`);
  }
  await expectNoLeftovers(before);
  // By the third sample, V8 has compiled most of the code that it will compile.
  const [third, last] = [figures[2], figures[4]];
  expect(last.live - third.live).toBeLessThan(2);
  expect(last.files - figures[0].files).toBeLessThan(10);
  expect(node.log()).not.toMatch(/"level":"(error|fatal)"/);
});
