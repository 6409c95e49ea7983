import { open } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { ignoring } from '../../../base/errors.ts';
import type { Container } from '../../../runtime/runtime.ts';
import { readLog } from '../logs/log-read.ts';
import { logText } from '../logs/log-text.ts';
import { memberNamed, membersOf } from '../spec.ts';
import type { PodContext } from './types.ts';

// Kubelet's limits.
const FILE_BYTES = 4096;
const POD_BYTES = 12 * 1024;
const LOG_LINES = 80;
const LOG_BYTES = 2048;

/** What a Pod's exited containers left as their last words. Each is read once. */
export class TerminationMessages {
  readonly #context: PodContext;
  readonly #onRead: () => void;
  readonly #read = new Map<string, string>();
  readonly #reading = new Set<string>();

  constructor(context: PodContext, onRead: () => void) {
    this.#context = context;
    this.#onRead = onRead;
  }

  /** By container ID, or nothing while one is still being read: an exit is reported together with its message. */
  of(containers: readonly Container[]): ReadonlyMap<string, string> | undefined {
    for (const id of this.#read.keys()) if (!containers.some((each) => each.id === id)) this.#read.delete(id);
    for (const container of containers) {
      if (container.exit && !this.#read.has(container.id) && !this.#reading.has(container.id))
        void this.#fetch(container);
    }
    return this.#reading.size === 0 ? this.#read : undefined;
  }

  async #fetch(container: Container): Promise<void> {
    this.#reading.add(container.id);
    const bytes = await this.#bytesOf(container).catch(this.#context.host.onWarning);
    const share = Math.floor(POD_BYTES / membersOf(this.#context.pod).length);
    this.#read.set(container.id, bytes?.toString('utf8', 0, share) ?? '');
    this.#reading.delete(container.id);
    this.#onRead();
  }

  async #bytesOf({ config, exit, logPath }: Container): Promise<Buffer | undefined> {
    const { files, pod } = this.#context;
    const written = await endOfFile(files.terminationMessage(config));
    const fallsBack = memberNamed(pod, config.name)?.spec.terminationMessagePolicy === 'FallbackToLogsOnError';
    if (written?.length || !fallsBack || exit?.code === 0 || !logPath) return written;
    return (await buffer(logText(readLog(logPath, { tail: LOG_LINES })))).subarray(-LOG_BYTES);
  }
}

async function endOfFile(path: string): Promise<Buffer | undefined> {
  const file = await open(path).catch(ignoring('ENOENT'));
  if (!file) return undefined;
  try {
    const position = Math.max((await file.stat()).size - FILE_BYTES, 0);
    const result = await file.read({ buffer: Buffer.alloc(FILE_BYTES), position });
    return result.buffer.subarray(0, result.bytesRead);
  } finally {
    await file.close();
  }
}
