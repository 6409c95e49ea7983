import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { type Readable, Writable } from 'node:stream';
import { hasCode, wrapError } from '../../base/errors.ts';
import type { ProgramRunner } from '../../base/host/program.ts';
import { HelperProcess, spawnHelper } from './helper.ts';
import { decodeFileContent, step, type Step } from './steps.ts';

/** What `ps` shows after `lxpod-`, in at most seven letters. */
type ProcessTitle = 'pause' | 'shim' | 'exec' | 'dialer' | 'runner' | 'helper';

interface HelperWithStreams {
  readonly helper: HelperProcess;
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
}

const CONTROL_FD = 3;
const TITLE_BYTES = 7;

/**
 * Starts processes of the native helper. Forking Node.js takes longer than a whole exec, and gets slower with more
 * Pods, so one small helper process does the forking. It is restarted if it dies.
 */
export class Spawner {
  readonly helperPath: string;
  readonly #socket: string;
  #server: Promise<HelperProcess>;
  #closed = false;

  constructor(helperPath: string, socket: string) {
    this.helperPath = helperPath;
    this.#socket = socket;
    this.#server = this.#serve();
  }

  async start(title: ProcessTitle): Promise<HelperProcess> {
    const [control] = await this.#fork(title, [CONTROL_FD]);
    return new HelperProcess(control);
  }

  /** Starts a helper that also has standard input, output and error. */
  async startWithStreams(title: ProcessTitle): Promise<HelperWithStreams> {
    const [stdin, stdout, stderr, control] = await this.#fork(title, [0, 1, 2, CONTROL_FD]);
    // The reader of an output sees its error too. This listener only prevents a crash.
    for (const output of [stdout, stderr]) output.on('error', () => {});
    return { stdin: ignoreWriteErrors(stdin), stdout, stderr, helper: new HelperProcess(control) };
  }

  /** Runs the steps in a new process. `signal` kills the program of a `capture` step. */
  async runSteps(steps: readonly Step[], signal?: AbortSignal, title: ProcessTitle = 'helper'): Promise<string[]> {
    const helper = await this.start(title);
    const kill = (): void => helper.close();
    signal?.addEventListener('abort', kill);
    try {
      signal?.throwIfAborted();
      return await helper.run(steps);
    } catch (error) {
      signal?.throwIfAborted();
      throw error;
    } finally {
      signal?.removeEventListener('abort', kill);
      helper.close();
    }
  }

  /** Like `tryProgram` in base/, but much cheaper for this process. The program is killed if lxpod dies. */
  readonly tryProgram: ProgramRunner = async (file, args, { input = '', env = process.env, signal } = {}) => {
    const variables = Object.entries(env).flatMap(([name, value]) => (value === undefined ? [] : [`${name}=${value}`]));
    const steps = [step.capture(input), step.exec([file, ...args], variables)];
    const [status, stdout, stderr] = await this.runSteps(steps, signal, 'runner');
    return { status: Number(status), stdout: decodeFileContent(stdout), stderr: decodeFileContent(stderr) };
  };

  /** Stops the spawner. The processes that it has started keep running. */
  async close(): Promise<void> {
    this.#closed = true;
    const server = await this.#server.catch(() => undefined);
    server?.close();
    await server?.values().catch(() => {});
  }

  #serve(): Promise<HelperProcess> {
    const server = spawnHelper([this.helperPath, 'spawner', this.#socket]);
    const listening = server.values().then(() => server);
    // The next fork reports the error.
    listening.catch(() => {});
    return listening;
  }

  async #fork<const T extends readonly number[]>(
    title: ProcessTitle,
    descriptors: T,
  ): Promise<{ [K in keyof T]: Socket }> {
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
        throw wrapError('unavailable', 'cannot start a process', cause);
      });
    const name = Buffer.from(title.padEnd(TITLE_BYTES, '\0'));
    for (const [index, number] of descriptors.entries()) sockets[index]?.write(Uint8Array.of(number, ...name));
    return sockets as { [K in keyof T]: Socket };
  }

  /** Connecting to a Unix socket doesn't block, so the spawner accepts these connections together and in order. */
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

/** Input that is written after the process has exited is dropped, which is not an error. */
function ignoreWriteErrors(socket: Socket): Writable {
  socket.on('error', () => {}).resume();
  return new Writable({
    write: (chunk: Buffer, _, done) => void socket.write(chunk, () => done()),
    final: (done) => void socket.end(() => done()),
  });
}
