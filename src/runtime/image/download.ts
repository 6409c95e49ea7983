import { existsSync } from 'node:fs';
import { mkdir, rm, stat, truncate, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorMessage, ignoring, LxpodError } from '../../base/errors.ts';
import { listDirectory } from '../../base/host/files.ts';
import type { Descriptor } from './manifest.ts';
import { PASSED_FILE, skopeo } from './skopeo.ts';
import type { Workspace } from './store.ts';
import { blobDirectory, blobFile } from './unpack.ts';

interface DownloadOptions {
  readonly workspace: Workspace;
  /** The manifest's reference, as `repository@digest`. */
  readonly source: string;
  readonly authFile: number | undefined;
  /** The blobs that need not be downloaded. */
  readonly skipped: readonly Descriptor[];
  readonly signal?: AbortSignal;
  readonly onBytes: (bytes: number) => void;
}

interface Download {
  /** Resolves once the blob is complete and verified. Rejects if the download fails first. */
  readonly waitForBlob: (digest: string) => Promise<void>;
  /** Resolves once the whole image is downloaded. */
  readonly finished: () => Promise<void>;
  /** Cancels the download, if it is still running. */
  readonly stop: () => Promise<void>;
}

const POLL_MS = 20;
const REPORT_MS = 100;
const STALL_MINUTES = 5;

/** Starts skopeo to download an image's blobs. skopeo gives a blob its file name only after verifying its digest. */
export async function startDownload(options: DownloadOptions): Promise<Download> {
  const { workspace, skipped, onBytes } = options;
  // skopeo skips a blob whose file exists, so a sparse placeholder of the right size saves the download.
  await mkdir(blobDirectory(workspace), { recursive: true });
  for (const { digest, size } of skipped) {
    await writeFile(blobFile(workspace, digest), '');
    await truncate(blobFile(workspace, digest), size);
  }

  const controller = new AbortController();
  const cancel = (): void => controller.abort();
  options.signal?.throwIfAborted();
  options.signal?.addEventListener('abort', cancel);
  let ended = false;
  const copying = copy(options, controller.signal).finally(() => (ended = true));
  const settled = copying.catch(() => {});

  const skippedBytes = new Map(skipped.map(({ digest, size }) => [digest, size]));
  const baseline = [...skippedBytes.values()].reduce((sum, size) => sum + size, 0);
  let seen = { bytes: 0, at: performance.now() };
  const watching = (async () => {
    while (!ended) {
      await Promise.race([settled, sleep(REPORT_MS)]);
      const bytes =
        (await directorySize(workspace.directory)) + (await directorySize(blobDirectory(workspace))) - baseline;
      if (bytes !== seen.bytes) seen = { bytes, at: performance.now() };
      if (performance.now() - seen.at > STALL_MINUTES * 60_000) {
        controller.abort(new LxpodError('timeout', `the registry sent nothing for ${STALL_MINUTES} minutes`));
      }
      onBytes(Math.max(bytes, 0));
    }
  })().catch((error: unknown) => controller.abort(error));

  async function finished(): Promise<void> {
    await settled;
    controller.signal.throwIfAborted();
    await copying;
  }

  return {
    finished,
    async waitForBlob(digest) {
      const exists = (): boolean => existsSync(blobFile(workspace, digest));
      while (!ended && !exists()) await Promise.race([settled, sleep(POLL_MS)]);
      if (!ended) return;
      await finished();
      if (!exists()) throw new LxpodError('invalid', `the registry does not hold its blob ${digest}`);
    },
    async stop() {
      options.signal?.removeEventListener('abort', cancel);
      cancel();
      await watching;
    },
  };
}

async function copy({ workspace, source, authFile, skipped }: DownloadOptions, signal: AbortSignal): Promise<void> {
  const login = authFile === undefined ? [] : ['--authfile', PASSED_FILE];
  const common = ['copy', '--quiet', '--remove-signatures', '--retry-times=2', ...login, `docker://${source}`];
  const run = (...rest: string[]): Promise<string> => skopeo([...common, ...rest], { signal, file: authFile });
  await run('--preserve-digests', `oci:${workspace.directory}`).catch(async (error: unknown) => {
    if (!errorMessage(error).includes('unknown flag')) throw error;
    // Before skopeo 1.6, only the `dir:` format leaves an image unchanged, and that format downloads every blob.
    for (const { digest } of skipped) await rm(blobFile(workspace, digest), { force: true });
    await run(`dir:${blobDirectory(workspace)}`);
  });
}

async function directorySize(directory: string): Promise<number> {
  const names = await listDirectory(directory);
  const files = await Promise.all(names.map((name) => stat(join(directory, name)).catch(ignoring('ENOENT'))));
  return files.reduce((sum, file) => sum + (file?.isFile() ? file.size : 0), 0);
}
