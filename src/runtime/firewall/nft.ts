// Runs `nft`. Every firewall rule of lxpod's reaches the kernel through this file.
import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { ignoring, LxpodError } from '../../base/errors.ts';
import { type ProgramRunner, tryProgram } from '../../base/host/program.ts';
import { killedWithLxpod } from '../shim/wrap.ts';
import { CANARY, renderReplacement, type Table, type TableListing } from './ruleset.ts';

const MONITOR_RESTART_MS = 5000;

/** Runs the commands as one transaction. */
export async function runNft(commands: readonly string[], run: ProgramRunner = tryProgram): Promise<void> {
  if (commands.length === 0) return;
  const { status, stderr } = await run('nft', ['-f', '-'], { input: `${commands.join('\n')}\n` });
  if (status === 0) return;
  // nft prints each error with its command on the next line. After the first, they are mostly its consequences.
  const [, error, command] = /Error: (.*)\n(.*)/.exec(stderr) ?? [];
  const reason = error ? `${error}, in \`${command?.slice(0, 200)}\`` : stderr.trim() || `it exited with ${status}`;
  throw new LxpodError('failed', `nft failed: ${reason}`);
}

/** Makes the kernel's tables equal these, in one transaction. */
export async function replaceTables(tables: readonly Table[], run: ProgramRunner = tryProgram): Promise<void> {
  const scripts = await Promise.all(
    tables.map(async (table) => renderReplacement(table, await listTable(table.id, run))),
  );
  await runNft(scripts.flat(), run);
}

/** Returns the family and name of every table. */
export async function listTables(): Promise<string[]> {
  const listing = await tryProgram('nft', ['list', 'tables']).catch(ignoring('unavailable'));
  return listing?.stdout.match(/(?<=^table ).+/gm) ?? [];
}

/** Returns those of the tables that exist. */
export async function existingTables(ids: readonly string[]): Promise<string[]> {
  const existing = await listTables();
  return ids.filter((id) => existing.includes(id));
}

/** Deletes those of the tables that exist. */
export async function deleteTables(ids: readonly string[]): Promise<void> {
  await runNft((await existingTables(ids)).map((id) => `delete table ${id}`));
}

/** Whether all the tables exist, and none has been flushed since `replaceTables` wrote it. */
export async function areTablesIntact(ids: readonly string[], run: ProgramRunner = tryProgram): Promise<boolean> {
  const hasCanary = async (id: string): Promise<boolean> => {
    const listing = await run('nft', [`list chain ${id} ${CANARY}`]).catch(ignoring('unavailable'));
    return /^\s+return$/m.test(listing?.stdout ?? '');
  };
  return (await Promise.all(ids.map(hasCanary))).every(Boolean);
}

/**
 * Calls `onFlush` whenever one of lxpod's tables may have been deleted or flushed, as reloading a firewall does, until
 * `signal` aborts. `replaceTables` causes a call too, so ask `areTablesIntact` before replacing them. Don't ask if
 * `wasDeleted`: a firewall that restores a saved ruleset brings back an outdated table, which looks intact.
 */
export function watchFlushes(onFlush: (wasDeleted: boolean) => void, signal: AbortSignal): void {
  if (signal.aborted) return;
  // The kernel kills the monitor if this process dies. It would otherwise stay until its next line of output.
  const monitor = spawn(...killedWithLxpod('nft', ['monitor', 'destroy']), {
    stdio: ['ignore', 'pipe', 'ignore'],
    detached: true,
    signal,
  });
  // The second case is the monitor's report that it has lost events.
  const flush = new RegExp(`^delete rule \\S+ lxpod\\S* ${CANARY} |^# ERROR`);
  createInterface(monitor.stdout).on('line', (line) => {
    const wasDeleted = /^delete table \S+ lxpod/.test(line);
    if (wasDeleted || flush.test(line)) onFlush(wasDeleted);
  });
  monitor.on('error', () => {});
  monitor.on('close', () => setTimeout(() => watchFlushes(onFlush, signal), MONITOR_RESTART_MS).unref());
}

async function listTable(id: string, run: ProgramRunner): Promise<TableListing> {
  const { stdout } = await run('nft', ['--terse', `list table ${id}`]);
  const objects = [...stdout.matchAll(/^\t(chain|set|map) (\S+) \{$/gm)].map(([, kind = '', name = '']) => ({
    kind,
    name,
  }));
  return {
    chains: objects.filter(({ kind }) => kind === 'chain').map(({ name }) => name),
    sets: objects.filter(({ kind }) => kind !== 'chain'),
  };
}
