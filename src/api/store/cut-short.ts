// LMDB maps its file into memory, so a page that has been cut off ends the process with SIGBUS. A file that is shorter
// than its last page isn't proof of that: LMDB never writes a page that was freed in the transaction that took it.
import { stat } from 'node:fs/promises';
import { createRequire } from 'node:module';
import type { RootDatabase } from 'lmdb';
import { tryProgram } from '../../host/program.ts';

/** Reads every record, and by a write that changes nothing, the list of free pages. */
const TRIAL = `
  const [library, path] = process.argv.slice(1);
  const database = require(library).open({ path, encoding: 'string', overlappingSync: false });
  for (const record of database.getRange());
  database.putSync('format', database.get('format'));`;

export async function isCutShort(path: string, database: RootDatabase): Promise<boolean> {
  const { pageSize, lastPageNumber } = database.getStats() as { pageSize: number; lastPageNumber: number };
  const { size } = await stat(path);
  if (size >= (lastPageNumber + 1) * pageSize) return false;
  if (size % pageSize !== 0) return true;
  const library = createRequire(import.meta.url).resolve('lmdb');
  return (await tryProgram(process.execPath, ['--eval', TRIAL, library, path])).status === null;
}
