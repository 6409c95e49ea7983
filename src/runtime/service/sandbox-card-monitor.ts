import { errorMessage } from '../../base/errors.ts';
import { reserveAddresses } from '../cards/engine-networks.ts';
import { writeFilters } from '../cards/filter.ts';
import type { SandboxRecord } from '../store/records.ts';
import type { Context } from './context.ts';
import { podName } from './sandbox-card-claims.ts';
import { syncCards } from './sandbox-cards.ts';

const RENEWAL_INTERVAL_MS = 60_000;

/** Follows the cards of the running sandboxes. A round that finds no change only reads a few small files. */
export class CardMonitor {
  readonly #context: Context;
  readonly #inFlight = new Set<string>();
  /** The sandboxes whose cards a container may have changed. */
  readonly #disturbed = new Set<string>();
  /** Each sandbox's last error, so that a persistent failure is reported only once. */
  readonly #lastErrors = new Map<string, string>();
  #renewedAt = -Infinity;

  constructor(context: Context) {
    this.#context = context;
  }

  /** Sets a sandbox's cards up again. Call it when a container exits or reboots: a system may take them down as it halts. */
  restore(id: string): void {
    if (!this.#context.sandboxes.find(id)?.cards) return;
    this.#disturbed.add(id);
    this.#start(id, false);
  }

  sync(): void {
    const renews = performance.now() - this.#renewedAt > RENEWAL_INTERVAL_MS;
    if (renews) this.#renewedAt = performance.now();
    for (const { id, state, cards } of this.#context.sandboxes.list())
      if (cards && state === 'ready') this.#start(id, renews);
  }

  #start(id: string, renews: boolean): void {
    const context = this.#context;
    if (this.#inFlight.has(id)) return;
    this.#inFlight.add(id);
    const sync = async (sandbox: SandboxRecord): Promise<void> => {
      const force = this.#disturbed.delete(id);
      if (sandbox.state !== 'ready') return;
      if (await syncCards(context, id, { force })) context.emit({ type: 'updated', sandboxId: id });
      if (renews) await renewOnHost(context, sandbox);
    };
    void context.sandboxes
      .withRecordIfExists(id, sync)
      .then(() => this.#lastErrors.delete(id))
      .catch((error: unknown) => {
        if (this.#lastErrors.get(id) !== errorMessage(error)) context.onWarning(error);
        this.#lastErrors.set(id, errorMessage(error));
      })
      .finally(() => this.#inFlight.delete(id));
  }
}

/** A filter goes when the host's firewall is flushed, and a reservation with the instance that a Pod was adopted from. */
async function renewOnHost(context: Context, sandbox: SandboxRecord): Promise<void> {
  const { id, cards = [] } = sandbox;
  await writeFilters(id, cards, context.spawner.tryProgram);
  await reserveAddresses(context.engine, { sandboxId: id, pod: podName(sandbox) }, cards);
}
