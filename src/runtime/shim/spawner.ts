import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { type Readable, Writable } from 'node:stream';
import { hasCode, LxpodError, messageOf } from '../../base/errors.ts';
import type { ProgramRunner } from '../../base/host/program.ts';
import { NativeProcess, startNative } from './process.ts';
import { tryThrough } from './run-program.ts';
import type { Step } from './steps.ts';

/** Shown by `ps`. At most seven letters. */
export type Role = 'holder' | 'relay' | 'joiner' | 'dialer' | 'runner' | 'helper';

export interface WithStreams {
  readonly native: NativeProcess;
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
}

const CONTROL = 3;
const ROLE_BYTES = 7;

/**
 * Starts runs of the native program. Forking Node.js takes longer than the whole of an exec, and the longer the more Pods
 * there are, so one small process does it. That one is started again if it dies.
 */
export class Spawner {
  /** The path of the native program. */
  readonly program: string;
  readonly #socket: string;
  #server: Promise<NativeProcess>;
  #closed = false;

  constructor(program: string, socket: string) {
    this.program = program;
    this.#socket = socket;
    this.#server = this.#serve();
  }

  async start(role: Role): Promise<NativeProcess> {
    const [control] = await this.#fork(role, [CONTROL]);
    return new NativeProcess(control);
  }

  /** Gives it an input and two outputs. */
  async startWithStreams(role: Role): Promise<WithStreams> {
    const [stdin, stdout, stderr, control] = await this.#fork(role, [0, 1, 2, CONTROL]);
    // Whoever reads an output sees its error too.
    for (const output of [stdout, stderr]) output.on('error', () => {});
    return { stdin: lenientInput(stdin), stdout, stderr, native: new NativeProcess(control) };
  }

  async runSteps(steps: readonly Step[]): Promise<string[]> {
    const native = await this.start('helper');
    try {
      return await native.run(steps);
    } finally {
      native.close();
    }
  }

  readonly tryProgram: ProgramRunner = (file, args, options) => tryThrough(this, [file, ...args], options);

  /** What it has started goes on. */
  async close(): Promise<void> {
    this.#closed = true;
    const server = await this.#server.catch(() => undefined);
    server?.close();
    await server?.values().catch(() => {});
  }

  #serve(): Promise<NativeProcess> {
    const server = startNative([this.program, 'spawner', this.#socket]);
    const listening = server.values().then(() => server);
    // The next fork hears of it.
    listening.catch(() => {});
    return listening;
  }

  async #fork<const T extends readonly number[]>(role: Role, descriptors: T): Promise<{ [K in keyof T]: Socket }> {
    const server = this.#server;
    const sockets = await server
      .then(() => this.#connect(descriptors.length))
      .catch(async (error: unknown) => {
        if (hasCode(error, 'EAGAIN', 'EMFILE') || this.#closed) throw error;
        void server.then((dead) => dead.close()).catch(() => {});
        if (this.#server === server) this.#server = this.#serve();
        await this.#server;
        return this.#connect(descriptors.length);
      })
      .catch((cause: unknown) => {
        throw new LxpodError('unavailable', `cannot start a process: ${messageOf(cause)}`, { cause });
      });
    const name = Buffer.from(role.padEnd(ROLE_BYTES, '\0'));
    for (const [index, number] of descriptors.entries()) sockets[index]?.write(Uint8Array.of(number, ...name));
    return sockets as { [K in keyof T]: Socket };
  }

  /** Connecting to a Unix socket doesn't wait, so the spawner finds these together and in order. */
  async #connect(count: number): Promise<Socket[]> {
    const sockets = Array.from({ length: count }, () => connect(this.#socket));
    try {
      await Promise.all(sockets.map((socket) => once(socket, 'connect')));
      return sockets;
    } catch (error) {
      for (const socket of sockets) socket.destroy();
      throw error;
    }
  }
}

/** Input that comes after the end has nowhere to go, and that is no failure. */
function lenientInput(socket: Socket): Writable {
  socket.on('error', () => {}).resume();
  return new Writable({
    write: (chunk: Buffer, _, done) => void socket.write(chunk, () => done()),
    final: (done) => void socket.end(() => done()),
  });
}
