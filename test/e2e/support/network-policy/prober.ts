// Tries many connections at once, through probe.js and sctp-probe.c in each party's network namespace.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { run, scratchDirectory } from '../host.ts';
import { PORTS } from './draw.ts';

const RETRY_MS = 1000;
const TIMEOUT_MS = 15_000;

export class Prober {
  #sctpProbe = `${scratchDirectory()}/sctp-probe`;
  /** By the party's name. */
  #programs = new Map();
  /** By ID. An attempt's probe gets a `result`, with `receiver`, `peer` and `isAnswered`. */
  #attempts = new Map();
  #nextId = 1;

  constructor() {
    run('cc', '-o', this.#sctpProbe, `${import.meta.dirname}/sctp-probe.c`);
  }

  async add({ name, netns, addresses }) {
    const start = async (...command) => {
      const env = { ...process.env, ADDRESSES: addresses.join(',') };
      const child = spawn('nsenter', [`--net=${netns}`, ...command], { env, stdio: ['pipe', 'pipe', 'inherit'] });
      createInterface(child.stdout).on('line', (line) =>
        line === 'idle' ? child.emit('idle') : this.#record(name, line),
      );
      await once(child, 'idle');
      return child;
    };
    const main = await start(process.execPath, `${import.meta.dirname}/probe.js`, ...PORTS.map(String));
    this.#programs.set(name, { main, sctp: await start(this.#sctpProbe) });
  }

  /**
   * Sends every probe, and returns what became of each. A drop is silent, so this waits only for the probes that have
   * `isAllowed`, and sends those again if they are lost. By then, the others have had as long to arrive.
   */
  async send(probes, { retryMs = RETRY_MS } = {}) {
    const results = new Map(probes.map((probe) => [probe, {}]));
    const missing = () => probes.filter((probe) => probe.isAllowed && !isComplete(probe, results.get(probe)));
    const deadline = Date.now() + TIMEOUT_MS;
    let batch = probes.toSorted((a, b) => a.isAllowed - b.isAllowed);
    do {
      for (const probe of batch) this.#attempt(probe, results.get(probe));
      const retryAt = Date.now() + retryMs;
      while (missing().length > 0 && Date.now() < retryAt) await sleep(10);
      batch = missing();
    } while (batch.length > 0 && Date.now() < deadline);
    // Once no sender is left, a second pass collects what the receivers have yet to report.
    await this.#stop();
    await this.#stop();
    this.#attempts.clear();
    return results;
  }

  async close() {
    await Promise.all(this.#children().map((child) => child.stdin.end() && once(child, 'close')));
  }

  #attempt({ from, protocol, via }, result) {
    const id = String(this.#nextId++);
    this.#attempts.set(id, result);
    const { main, sctp } = this.#programs.get(from.name);
    (protocol === 'SCTP' ? sctp : main).stdin.write(`${id} ${protocol} ${via.address} ${via.port}\n`);
  }

  #record(name, line) {
    const [event, id, peer] = line.split(' ');
    const result = this.#attempts.get(id) ?? {};
    if (event === 'answered') result.isAnswered = true;
    // A connection that was reset before it was accepted has no peer.
    else Object.assign(result, { receiver: name, peer: peer || result.peer });
  }

  #stop() {
    return Promise.all(this.#children().map((child) => (child.stdin.write('stop\n'), once(child, 'idle'))));
  }

  #children() {
    return [...this.#programs.values()].flatMap(Object.values);
  }
}

/** Whether a connection worked. An SCTP probe only has to arrive. */
export function isComplete({ protocol }, { receiver, isAnswered }) {
  return Boolean(protocol === 'SCTP' ? receiver : isAnswered);
}
