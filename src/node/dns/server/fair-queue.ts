import { Quota } from './quota.ts';

/** libuv reads at most this many datagrams from a socket in one turn of the event loop. */
const READS_PER_TURN = 32;
/** How many tasks run in a turn after which the socket may still hold datagrams. */
const TASKS_PER_BUSY_TURN = 4;

/**
 * Runs the clients' tasks round-robin. When a socket's buffer overflows, the kernel drops everyone's datagrams alike.
 * So reading, which is cheap, goes before answering, and a flood overflows here instead, where only its sender loses.
 */
export class FairQueue {
  readonly #quota: Quota;
  readonly #tasks = new Map<string, (() => void)[]>();
  /** The clients that have tasks, in the order of their turns. */
  readonly #turns: string[] = [];
  #arrivals = 0;

  constructor(capacity: number) {
    this.#quota = new Quota(capacity);
  }

  get isEmpty(): boolean {
    return this.#turns.length === 0;
  }

  /** Drops the task if the client has used up its share. */
  add(client: string, task: () => void): void {
    this.#arrivals++;
    if (!this.#quota.take(client)) return;
    const tasks = this.#tasks.get(client);
    if (tasks) return void tasks.push(task);
    if (this.isEmpty) setImmediate(this.#runSome);
    this.#tasks.set(client, [task]);
    this.#turns.push(client);
  }

  readonly #runSome = (): void => {
    const budget = this.#arrivals < READS_PER_TURN ? READS_PER_TURN : TASKS_PER_BUSY_TURN;
    this.#arrivals = 0;
    for (let done = 0; done < budget; done++) {
      const client = this.#turns.shift();
      if (client === undefined) return;
      const tasks = this.#tasks.get(client) ?? [];
      tasks.shift()?.();
      this.#quota.release(client);
      if (tasks.length > 0) this.#turns.push(client);
      else this.#tasks.delete(client);
    }
    if (!this.isEmpty) setImmediate(this.#runSome);
  };
}
