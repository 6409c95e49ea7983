// No history of faults loses a confirmed write. MODEL_RUNS and MODEL_SEED try more of them.
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { isResized } from '../../../../src/addons/redis/plan/leadership.ts';
import { World } from './model.ts';

const [numRuns, seed] = [process.env.MODEL_RUNS ?? 300, process.env.MODEL_SEED ?? 1].map(Number);

vi.useFakeTimers({ toFake: ['performance'] });

function round(world, operator = 0) {
  while (!world.step(operator));
  vi.advanceTimersByTime(1000);
}

function replicateAll(world) {
  for (const server of world.running) for (let step = 0; step < 4; step++) world.replicate(server);
}

const measure = (_, server) => (server.measured = server.log);

/** The random events, each with its weight. */
const EVENTS = {
  round: [12, (world) => round(world)],
  step: [8, (world, _, coin) => world.step(Number(coin))],
  rivalsRound: [2, (world) => round(world, 1)],
  killOperator: [1, (world, _, coin) => world.killOperator(Number(coin))],
  wait: [3, (_world, _server, coin) => vi.advanceTimersByTime(coin ? 5000 : 30_000)],
  write: [10, (world) => world.running.forEach((server) => world.write(server))],
  replicate: [9, (world, server) => [0, 1, 2].forEach(() => world.replicate(server))],
  replicateUnsaved: [4, (world, server) => [0, 1, 2].forEach(() => world.replicate(server, false))],
  replicateAll: [4, replicateAll],
  measure: [4, measure],
  save: [2, (_, server) => server.save()],
  restart: [3, (world, server) => (!server.oldFiles || world.canSpare(server)) && server.restart()],
  cutOff: [3, (_, server) => (server.isReachable = false)],
  reconnect: [3, (world) => world.servers.forEach((server) => (server.isReachable = true))],
  resize: [1, (world) => world.record && isResized(world.record, world.wanted) && (world.wanted = 8 - world.wanted)],
  loseDisk: [1, (world, server) => world.canSpare(server) && server.loseDisk()],
};

function histories(names) {
  const name = fc.oneof(...names.map((each) => ({ arbitrary: fc.constant(each), weight: EVENTS[each][0] })));
  return fc.noBias(fc.array(fc.tuple(name, fc.nat(14), fc.boolean()), { maxLength: 400, size: 'max' }));
}

function settle(world) {
  for (const server of world.servers) server.isReachable = true;
  for (let turn = 0; turn < 45; turn++) {
    round(world);
    replicateAll(world);
    for (const server of world.servers) measure(world, server);
    if (turn > 2 && world.primary && isResized(world.record, world.wanted)) return;
  }
}

/** Returns how many writes were confirmed, elections held, and histories left without a primary. */
function explore(names) {
  const totals = { confirmed: 0, elections: 0, stuck: 0 };
  const holds = (nodes, events) => {
    const world = new World(nodes);
    settle(world);
    for (const [name, ordinal, coin] of events) {
      EVENTS[name][1](world, world.running[ordinal % world.running.length], coin);
      if (world.lost.length > 0) return false;
    }
    settle(world);
    if (!world.primary) expect(world.reason).toContain('set clusterRecovery');
    totals.confirmed += world.confirmed.size;
    totals.elections += world.elections - 1;
    totals.stuck += Number(!world.primary);
    return world.lost.length === 0;
  };
  fc.assert(fc.property(fc.constantFrom(3, 5), histories(names), holds), { seed, numRuns });
  if (process.env.MODEL_RUNS) console.log(totals);
  expect(totals.confirmed).toBeGreaterThan(3 * numRuns);
  expect(totals.elections).toBeGreaterThan(numRuns);
  return totals;
}

test(
  'while the disks are intact, no confirmed write is lost, and a primary is found',
  { timeout: 100 * numRuns },
  () => {
    expect(explore(Object.keys(EVENTS).filter((name) => !['loseDisk', 'replicateUnsaved'].includes(name))).stuck).toBe(
      0,
    );
  },
);

test(
  'with lost disks and unsaved syncs, no confirmed write is lost, and clusterRecovery is rarely needed',
  { timeout: 100 * numRuns },
  () => {
    expect(explore(Object.keys(EVENTS)).stuck).toBeLessThan(numRuns / 10);
  },
);
