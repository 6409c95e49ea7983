import { createReadStream, existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { getSystemErrorMap } from 'node:util';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { errorMessage, LxpodError } from '../../base/errors.ts';
import { MAX_FILE_BYTES } from '../machinery/limits.ts';
import { type Diagnostic, fileDiagnostic } from './diagnostic.ts';
import { FILE_TOO_LARGE } from './read.ts';
import { TEMPLATE_HINT } from './yaml-errors.ts';

/** A file's text, and its name as diagnostics show it. */
export interface Input {
  file: string;
  text: string;
}

export interface LoadOptions {
  /** Whether to descend into subdirectories. The default is true. */
  recursive?: boolean;
}

/** Reads files, the manifests in directories, and standard input for `-`. A read error becomes a diagnostic. */
export async function loadInputs(
  paths: readonly string[],
  { recursive = true }: LoadOptions = {},
): Promise<{ inputs: Input[]; diagnostics: Diagnostic[] }> {
  const inputs: Input[] = [];
  const diagnostics: Diagnostic[] = [];
  const attempt = async (file: string, work: () => Promise<unknown>): Promise<void> => {
    await work().catch((error: NodeJS.ErrnoException) => {
      const cause = getSystemErrorMap().get(error.errno ?? 0)?.[1];
      const message = cause ? `can't read it: ${cause}` : errorMessage(error);
      diagnostics.push(fileDiagnostic(file, { severity: 'error', rule: 'Unreadable', message }));
    });
  };

  // Keyed by absolute path, so that a file that is named twice is read once.
  const files = new Map<string, string>();
  for (const path of paths) {
    await attempt(path, async () => {
      const isDirectory = path !== '-' && statSync(path).isDirectory();
      const found = isDirectory ? findManifestFiles(path, { recursive, diagnostics }) : [path];
      if (found.length === 0) throw new LxpodError('not-found', 'the directory has no .yaml, .yml or .json file');
      for (const file of found) files.set(resolve(file), file);
    });
  }
  for (const path of files.values()) {
    const file = path === '-' ? '<stdin>' : path;
    // As in kubectl, the text is UTF-8, unless a byte-order mark says UTF-16.
    await attempt(file, async () => inputs.push({ file, text: legacyHookDecode(await readBytes(path)) }));
  }
  return { inputs, diagnostics };
}

/** Symlinks to directories are not followed, because they may form a loop. */
function findManifestFiles(directory: string, walk: { recursive: boolean; diagnostics: Diagnostic[] }): string[] {
  return readdirSync(directory, { withFileTypes: true })
    .filter(({ name }) => !name.startsWith('.') && name !== 'node_modules')
    .flatMap((entry) => {
      const path = join(directory, entry.name);
      if (entry.isDirectory())
        return walk.recursive && !isChart(path, walk.diagnostics) ? findManifestFiles(path, walk) : [];
      return /\.(?:ya?ml|json)$/i.test(entry.name) && (entry.isFile() || entry.isSymbolicLink()) ? [path] : [];
    })
    .sort();
}

/** Whether the directory is a Helm chart, whose files are not manifests until they are rendered. Warns if it is. */
function isChart(directory: string, diagnostics: Diagnostic[]): boolean {
  const file = join(directory, 'Chart.yaml');
  if (!existsSync(file)) return false;
  const message = 'this directory is a Helm chart, so it was left out';
  diagnostics.push(fileDiagnostic(file, { severity: 'warning', rule: 'Chart', message, hint: TEMPLATE_HINT }));
  return true;
}

async function readBytes(path: string): Promise<Buffer> {
  if (path === '-') return readStream(process.stdin);
  const stats = statSync(path);
  if (stats.size > MAX_FILE_BYTES) throw new LxpodError('invalid', FILE_TOO_LARGE);
  return stats.isFile() ? readFileSync(path) : readStream(createReadStream(path));
}

async function readStream(stream: AsyncIterable<Buffer>): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    if ((size += chunk.length) > MAX_FILE_BYTES) throw new LxpodError('invalid', FILE_TOO_LARGE);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
