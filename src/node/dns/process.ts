// The daemon's side of the DNS server's process.
import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, rmSync } from 'node:fs';
import { connect, type Socket } from 'node:net';
import { join } from 'node:path';
import { ignoring, LxpodError } from '../../base/errors.ts';
import { readSmallFile } from '../../base/host/files.ts';
import type { Paths } from '../../base/host/paths.ts';
import { isAlive, signalProcess } from '../../base/host/process.ts';
import { tryParseJson } from '../../base/json.ts';
import { decodeRecord, writeAtomically } from '../../base/state/record.ts';
import { DIST_DIRECTORY, VERSION } from '../../base/version.ts';
import { installHelper } from '../../runtime/shim/helper.ts';
import {
  onLine,
  RECORD_FORMAT,
  sendLine,
  type ServerEvent,
  serverFiles,
  type ServerRecord,
  type StartRequest,
  type StartResult,
} from './server/control.ts';
import type { ZoneUpdate } from './server/zone.ts';

export interface DnsProcessOptions extends Pick<StartRequest, 'listeners' | 'clusterIps'> {
  readonly paths: Paths;
  readonly onWarning: (message: string) => void;
  /** Called when a server that was connected has exited or is stopping. */
  readonly onDisconnect: () => void;
}

/** What becomes of an update. */
type Outcome = 'updated' | 'has exited' | 'hangs';

/** A query's garbage dies young, so a small new space serves as well as V8's default, which grows under load. */
const NODE_FLAGS = ['--max-semi-space-size=1', '--v8-pool-size=1'];
/** A server that takes longer to start, or to confirm an update, is killed. */
const TIMEOUT_MS = 10_000;

/** Returns the server that runs, of whichever revision. */
export function findDnsServer({ run }: Paths): ServerRecord | undefined {
  const path = serverFiles(run).record;
  const text = readSmallFile(path);
  try {
    const record = text === undefined ? undefined : decodeRecord<ServerRecord>(text, path, RECORD_FORMAT);
    return isAlive(record) ? record : undefined;
  } catch {
    // The record is damaged or too new.
    return undefined;
  }
}

/** Starts, adopts, updates and stops the server. Calls must not overlap. */
export class DnsProcess {
  readonly #options: DnsProcessOptions;
  readonly #files: ReturnType<typeof serverFiles>;
  /** Read once, so that this daemon can still start its own server after the package was upgraded or removed. */
  readonly #program = readFileSync(join(DIST_DIRECTORY, 'dns.cjs'));
  readonly #revision: string;
  #socket: Socket | undefined;
  #onOutcome: (outcome: Outcome) => void = () => {};

  constructor(options: DnsProcessOptions) {
    this.#options = options;
    this.#files = serverFiles(options.paths.run);
    const settings = JSON.stringify([VERSION, process.version, options.listeners, options.clusterIps]);
    this.#revision = createHash('sha256').update(this.#program).update(settings).digest('hex');
  }

  get isConnected(): boolean {
    return this.#socket !== undefined;
  }

  /** Adopts the running server if it has this revision, and otherwise starts one in its place. */
  async connect(zone: ZoneUpdate): Promise<void> {
    const running = findDnsServer(this.#options.paths);
    const isAdopted =
      running?.revision === this.#revision && (await this.#open().catch(ignoring('ENOENT', 'ECONNREFUSED')));
    if (isAdopted) return this.update(zone);
    await this.#start(zone, running);
    await this.#open();
  }

  /** Resolves once the server answers with the new records. */
  async update(update: ZoneUpdate): Promise<void> {
    if (this.#socket) sendLine(this.#socket, update);
    const outcome = this.#socket ? await this.#nextOutcome() : 'has exited';
    if (outcome === 'hangs') this.stop('SIGKILL');
    if (outcome !== 'updated') throw new LxpodError('unavailable', `its server ${outcome}`);
  }

  stop(signal: NodeJS.Signals = 'SIGTERM'): void {
    this.disconnect();
    signalProcess(findDnsServer(this.#options.paths), signal);
    for (const path of Object.values(this.#files)) rmSync(path, { force: true });
  }

  /** Leaves the server running. */
  disconnect(): void {
    this.#socket?.destroy();
    this.#socket = undefined;
  }

  async #start(zone: ZoneUpdate, predecessor: ServerRecord | undefined): Promise<void> {
    const { paths, listeners, clusterIps } = this.#options;
    // If an unreadable record hides a server, this makes it stop.
    if (!predecessor) rmSync(this.#files.record, { force: true });
    await writeAtomically(this.#files.program, this.#program);
    // Two sockets can't listen on one TCP port, so the native helper gives the new server those of its predecessor.
    const wrapper = predecessor ? [await installHelper(paths), 'inherit', predecessor.pid, predecessor.startTicks] : [];
    const [file = '', ...args] = [...wrapper, process.execPath, ...NODE_FLAGS, this.#files.program].map(String);
    const child = spawn(file, args, {
      cwd: '/',
      env: {},
      detached: true,
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    });
    child.unref();
    const request = { runDirectory: paths.run, revision: this.#revision, listeners, clusterIps, predecessor, zone };
    const timer = setTimeout(() => child.kill('SIGKILL'), TIMEOUT_MS);
    const { error } = await new Promise<StartResult>((resolve) => {
      child.once('message', resolve).on('error', ({ message }) => resolve({ error: message }));
      child.once('close', (code, signal) => resolve({ error: `it ended with ${signal ?? `the code ${code}`}` }));
      child.send(request satisfies StartRequest);
    });
    clearTimeout(timer);
    if (error) throw new LxpodError('failed', `its server did not start: ${error}`);
  }

  async #open(): Promise<Socket> {
    const socket = connect({ path: this.#files.socket });
    await once(socket, 'connect');
    onLine(socket, (line) => {
      const event = tryParseJson(line) as ServerEvent | undefined;
      if (event?.type === 'warning') this.#options.onWarning(event.message);
      if (event?.type === 'updated') this.#onOutcome('updated');
    });
    socket.on('close', () => {
      if (this.#socket !== socket) return;
      this.#socket = undefined;
      this.#onOutcome('has exited');
      this.#options.onDisconnect();
    });
    return (this.#socket = socket);
  }

  #nextOutcome(): Promise<Outcome> {
    const timer = setTimeout(() => this.#onOutcome('hangs'), TIMEOUT_MS);
    return new Promise<Outcome>((resolve) => (this.#onOutcome = resolve)).finally(() => clearTimeout(timer));
  }
}
