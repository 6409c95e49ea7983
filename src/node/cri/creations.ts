import type { Container } from '../../runtime/runtime.ts';

type Subject = Pick<Container, 'sandboxId' | 'config'>;

/**
 * Unpacking a system image can outlast kubelet's deadline. If kubelet then saw the container, it would take it for a
 * failed start and make another, for ever. So one that no caller has received is kept out of the lists, and the retry
 * gets it.
 */
export class Creations {
  readonly #unclaimed = new Map<string, Promise<Container>>();

  async join(subject: Subject, signal: AbortSignal, create: () => Promise<Container>): Promise<Container> {
    const key = keyOf(subject);
    const creation = this.#unclaimed.get(key) ?? create();
    this.#unclaimed.set(key, creation);
    const container = await creation.catch((error: unknown) => {
      this.#unclaimed.delete(key);
      throw error;
    });
    signal.throwIfAborted();
    this.#unclaimed.delete(key);
    return container;
  }

  isClaimed(container: Subject): boolean {
    return this.#unclaimed.size === 0 || !this.#unclaimed.has(keyOf(container));
  }
}

function keyOf({ sandboxId, config }: Subject): string {
  return JSON.stringify([sandboxId, config.name, config.attempt ?? 0, config.image]);
}
