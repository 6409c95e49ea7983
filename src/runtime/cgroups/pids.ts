import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { LxpodError } from '../../base/errors.ts';
import type { CgroupTree } from './tree.ts';

/** What systemd gives a service. */
const DEFAULT_PIDS_SHARE = 0.15;
/** Room for the holder, a relay and a small command. */
const MIN_PIDS = 16;
/** The kernel takes no higher limit. */
const MAX_PIDS = 4 * 1024 * 1024;

/** How many processes and threads one Pod may have. No manifest can say, and a Pod with no limit can stop the machine. */
export function podPidsLimit(env: NodeJS.ProcessEnv = process.env): number {
  const text = env.LXPOD_POD_PIDS?.trim();
  if (!text) {
    const kernelLimit = (name: string): number => Number(readFileSync(`/proc/sys/kernel/${name}`, 'utf8'));
    return Math.floor(DEFAULT_PIDS_SHARE * Math.min(kernelLimit('pid_max'), kernelLimit('threads-max')));
  }
  if (/^\d+$/.test(text) && Number(text) >= MIN_PIDS && Number(text) <= MAX_PIDS) return Number(text);
  throw new LxpodError(
    'invalid',
    `LXPOD_POD_PIDS: ${JSON.stringify(text)} is not a number from ${MIN_PIDS} to ${MAX_PIDS}`,
  );
}

/** A kernel without the pids controller runs Pods with no limit, as it does every service. */
export function setPidsLimit(tree: CgroupTree, path: string, limit: number): void {
  const file = tree.file(path, 'pids.max');
  if (file && existsSync(file)) writeFileSync(file, String(limit));
}
