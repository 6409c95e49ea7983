import { readFile, rm } from 'node:fs/promises';
import { runProgram } from './program.ts';

export async function mountTmpfs(target: string, options: { mode: number; bytes?: number }): Promise<void> {
  const size = options.bytes === undefined ? '' : `,size=${options.bytes}`;
  await runProgram('mount', [
    '-t',
    'tmpfs',
    '-o',
    `nosuid,nodev,mode=${options.mode.toString(8)}${size}`,
    'tmpfs',
    target,
  ]);
}

/** The mount points at or below `folder`, the deepest first. */
export async function mountsBelow(folder: string): Promise<string[]> {
  const table = await readFile('/proc/self/mountinfo', 'utf8');
  const points = table.split('\n').map((line) => line.split(' ')[4] ?? '');
  return points.filter((point) => point === folder || point.startsWith(`${folder}/`)).reverse();
}

/** Removes a folder of lxpod's own. What is mounted in it is detached first, and so is never emptied. */
export async function removeTree(folder: string): Promise<void> {
  for (const point of await mountsBelow(folder)) await runProgram('umount', ['--lazy', point]);
  await rm(folder, { recursive: true, force: true });
}
