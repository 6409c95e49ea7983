import { type ChildProcess, spawn } from 'node:child_process';
import type { Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { PassThrough, pipeline, type Readable, Writable } from 'node:stream';
import { LxpodError } from '../errors.ts';
import { type Step, wordsOf } from './steps.ts';

/** Shown by `ps`. The holder and the joiner also run from a read-only mount, as containers can see them. */
export type Role = 'holder' | 'relay' | 'joiner' | 'dialer' | 'helper';

export interface NativeOptions {
  /** Gives it an input and two outputs. */
  readonly streams?: boolean;
  /** A command that runs the rest of its arguments in its own place. */
  readonly wrapper?: readonly string[];
}

/** A run of the native program. It keeps its state between lists of steps, and ends at the first that fails. */
export class NativeProcess {
  readonly #child: ChildProcess;
  readonly #control: Socket;
  readonly #replies: AsyncIterator<string, undefined>;
  #complaint = '';

  constructor(program: string, role: Role, { streams, wrapper = [] }: NativeOptions = {}) {
    const [file, ...args] = [...wrapper, program, role];
    const stream = streams ? 'pipe' : 'ignore';
    this.#child = spawn(file, args, {
      argv0: wrapper.length > 0 ? undefined : 'lxpod',
      cwd: '/',
      env: { PATH: process.env.PATH },
      detached: true,
      stdio: [stream, stream, wrapper.length > 0 ? 'pipe' : stream, 'pipe'],
    });
    this.#child.on('error', (error) => (this.#complaint = error.message));
    if (wrapper.length > 0) this.#child.stderr?.on('data', (data: Buffer) => (this.#complaint += data.toString()));
    this.#control = this.#child.stdio[3] as Socket;
    // A program that has ended says why in its last reply, or by giving none.
    this.#control.on('error', () => {});
    this.#replies = createInterface({ input: this.#control })[Symbol.asyncIterator]();
  }

  /** Takes the steps, and returns the values that they replied with. */
  async run(steps: readonly Step[]): Promise<string[]> {
    if (steps.length === 0) return [];
    const words = Buffer.from(`${wordsOf(steps).join('\0')}\0`);
    const length = Buffer.from(Uint32Array.of(words.length).buffer);
    this.#control.write(Buffer.concat([length, words]));
    const values = [];
    for (let value = await this.nextValue(); value !== undefined; value = await this.nextValue()) values.push(value);
    return values;
  }

  /** The next value, or nothing once the steps are done. */
  async nextValue(): Promise<string | undefined> {
    const reply = await this.#nextLine();
    if (reply === 'done') return undefined;
    if (reply?.startsWith('value ')) return reply.slice('value '.length);
    let message = reply?.slice('error '.length) ?? (this.#complaint.trim() || "lxpod's native program was killed");
    for (let line = await this.#nextLine(); line !== undefined; line = await this.#nextLine()) message += `\n${line}`;
    throw new LxpodError('failed', message);
  }

  /** For a run with `streams`. Node.js drops a child's unread output when it exits, so these hold it for their reader. */
  streams(): { stdin: Writable; stdout: Readable; stderr: Readable } {
    const [stdin, stdout, stderr] = this.#child.stdio as unknown as [Socket, Socket, Socket];
    const held = (output: Socket): Readable => pipeline(output, new PassThrough(), () => {});
    // Input that comes after the end has nowhere to go, and that is no failure.
    const input = new Writable({
      write: (chunk: Buffer, _, done) => void stdin.write(chunk, () => done()),
      final: (done) => void stdin.end(() => done()),
    });
    stdin.on('error', () => {});
    return { stdin: input, stdout: held(stdout), stderr: held(stderr) };
  }

  /** Sends a line to a step that keeps running. */
  tell(line: string): void {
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

export async function runSteps(program: string, steps: readonly Step[]): Promise<string[]> {
  const native = new NativeProcess(program, 'helper');
  try {
    return await native.run(steps);
  } finally {
    native.close();
  }
}
