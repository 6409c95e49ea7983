import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { ignoring, LxpodError } from '../../base/errors.ts';
import { makeTraversableDirectory } from '../../base/host/files.ts';
import type { Paths } from '../../base/host/paths.ts';
import { writeAtomically } from '../../base/state/record.ts';
import { DIST_DIRECTORY } from '../../base/version.ts';
import { encodeSteps, type Step } from './steps.ts';

/** A run of the native program. It keeps its state between lists of steps, and ends at the first that fails. */
export class HelperProcess {
  readonly #control: Socket;
  readonly #replies: AsyncIterator<string, undefined>;
  readonly #stderr: () => string;

  /** `complaint` says why it has ended, if it ends without a word. */
  constructor(control: Socket, complaint: () => string = () => '') {
    this.#control = control;
    this.#stderr = complaint;
    // A program that has ended says why in its last reply, or by giving none.
    control.on('error', () => {});
    this.#replies = createInterface({ input: control })[Symbol.asyncIterator]();
  }

  /** Takes the steps, and returns the values that they replied with. */
  async run(steps: readonly Step[]): Promise<string[]> {
    if (steps.length === 0) return [];
    const words = Buffer.from(`${encodeSteps(steps).join('\0')}\0`);
    const length = Buffer.from(Uint32Array.of(words.length).buffer);
    this.#control.write(Buffer.concat([length, words]));
    return this.values();
  }

  /** The values up to the end of the steps that are under way. */
  async values(): Promise<string[]> {
    const values = [];
    for (let value = await this.nextValue(); value !== undefined; value = await this.nextValue()) values.push(value);
    return values;
  }

  /** The next value, or nothing once the steps are done. */
  async nextValue(): Promise<string | undefined> {
    const reply = await this.#nextLine();
    if (reply === 'done') return undefined;
    if (reply?.startsWith('value ')) return reply.slice('value '.length);
    let message = reply?.slice('error '.length) ?? this.#stderr().trim();
    if (!message) throw new LxpodError('unavailable', "lxpod's native program was killed");
    for (let line = await this.#nextLine(); line !== undefined; line = await this.#nextLine()) message += `\n${line}`;
    throw new LxpodError('failed', message);
  }

  /** Sends a line to a step that keeps running. */
  send(line: string): void {
    this.#control.write(`${line}\n`);
  }

  /** The program ends with its control socket, unless it has detached. */
  close(): void {
    this.#control.end();
  }

  async #nextLine(): Promise<string | undefined> {
    const next = await this.#replies.next().catch(() => undefined);
    return next?.value;
  }
}

/** Starts the native program as a child of this process. A command before it must run it in its own place. */
export function spawnHelper(command: readonly string[]): HelperProcess {
  const [file = '', ...args] = command;
  const child = spawn(file, args, {
    cwd: '/',
    env: { PATH: process.env.PATH },
    detached: true,
    stdio: ['ignore', 'ignore', 'pipe', 'pipe'],
  });
  let complaint = '';
  child.on('error', (error) => (complaint = error.message));
  child.stderr?.on('data', (data: Buffer) => (complaint += data.toString()));
  return new HelperProcess(child.stdio[3] as Socket, () => complaint);
}

const BUILT_HELPER = join(DIST_DIRECTORY, `native-${process.arch}`);

/**
 * Copies the native program to a path that is named after its content, and returns that path. Running Pods and their
 * hooks go on using their own copy when the package is upgraded or removed.
 */
export async function installHelper(paths: Paths): Promise<string> {
  const content = await readFile(BUILT_HELPER).catch(ignoring('ENOENT'));
  if (!content) {
    const message = `this lxpod has no native program for ${process.arch}: ${BUILT_HELPER} is missing`;
    const hint = 'Install a file that was packed for this kind of machine, or build lxpod on it.';
    throw new LxpodError('unsupported', message, { hint });
  }
  const directory = join(paths.state, 'bin');
  const path = join(directory, `lxpod-${createHash('sha256').update(content).digest('hex').slice(0, 16)}`);
  await makeTraversableDirectory(paths.state);
  await makeTraversableDirectory(directory);
  if (!existsSync(path)) await writeAtomically(path, content, { mode: 0o755, durable: true });
  return path;
}
