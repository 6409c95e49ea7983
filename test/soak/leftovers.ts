import { existsSync } from 'node:fs';
import { spawnSync } from 'node:child_process';
import { expect } from 'vitest';
import { ENGINE, eventually, run } from '../e2e/support/host.ts';
import { leftovers } from '../e2e/support/leftovers.ts';
import { startChurn } from './churn.ts';
import { KUBELET } from './settings.ts';

const DIRECTORIES = [
  ...['runtime', 'pods', 'networks', 'images/work', 'images/trash'].map((name) => `/var/lib/lxpod/${name}`),
  ...['containers', 'devices', 'shmounts', 'security', 'storage-pools'].map((name) => `/var/lib/${ENGINE}/${name}`),
  ...['lxpod', 'lxc', ENGINE].map((name) => `/run/${name}`),
  ...[`log/${ENGINE}`, 'log/pods', 'lib/cni'].map((name) => `/var/${name}`),
];
const lines = (text) => text.split('\n').filter(Boolean).sort();

/** Extends `leftovers()` with every file, firewall chain, link and zombie. Processes are listed without their IDs. */
function listRemains() {
  const { processes, ...rest } = leftovers();
  // Ignore find's exit code, as it fails when a file vanishes while it is listing.
  const found = spawnSync('find', [...DIRECTORIES.filter(existsSync), '-mindepth', '1'], { encoding: 'utf8' });
  return {
    ...rest,
    // The spawner starts with the first Pod after each start of the daemon.
    processes: processes
      .map((line) => line.replace(/^\d+ /, ''))
      .filter((line) => !line.includes('spawner'))
      .sort(),
    zombies: lines(run('ps', '-e', '-o', 'stat=,comm=')).filter((line) => line.startsWith('Z')),
    files: lines(found.stdout),
    chains: lines(run('iptables-save')).flatMap((line) => /^:(CNI-\S*[\da-f]{16})/.exec(line)?.[1] ?? []),
    links: JSON.parse(run('ip', '-json', 'link')).map(({ ifname }) => ifname),
  };
}

/** Returns what exists now and wasn't in `before`, by kind. */
function addedSince(before) {
  const added = Object.entries(listRemains()).map(([kind, all]) => {
    const known = [...before[kind]];
    return [kind, all.filter((each) => !known.includes(each) || !known.splice(known.indexOf(each), 1))];
  });
  return Object.fromEntries(added.filter(([, all]) => all.length > 0));
}

// Kubelet collects ended sandboxes once a minute.
const collected = (check) =>
  eventually(check, { intervalMs: KUBELET ? 3000 : 300, timeoutMs: KUBELET ? 150_000 : 40_000 });

/** Runs a first Pod, which creates what all later Pods share, and returns what exists afterwards. */
export async function takeBaseline(node) {
  await startChurn(node, { seed: 0, concurrency: 1, maxPods: 1, kinds: ['port'] }).ended();
  return collected(() => {
    const all = listRemains();
    return all.veths.length <= 2 && !all.files.some((path) => path.endsWith('/record.json')) && all;
  });
}

export const expectNoLeftovers = (before) => collected(() => expect(addedSince(before)).toEqual({}));
