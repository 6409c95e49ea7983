import type { Container } from '../../runtime/runtime.ts';

type CreationRequest = Pick<Container, 'sandboxId' | 'config'>;

/**
 * Unpacking a system image can outlast kubelet's deadline. If kubelet then saw the container, it would take it for a
 * failed start and make another, for ever. So one that no caller has received is kept out of the lists, and the retry
 * gets it.
 */
export class PendingCreations {
  readonly #undelivered = new Map<string, Promise<Container>>();

  async join(request: CreationRequest, signal: AbortSignal, create: () => Promise<Container>): Promise<Container> {
    const key = creationKey(request);
    const creation = this.#undelivered.get(key) ?? create();
    this.#undelivered.set(key, creation);
    const container = await creation.catch((error: unknown) => {
      this.#undelivered.delete(key);
      throw error;
    });
    signal.throwIfAborted();
    this.#undelivered.delete(key);
    return container;
  }

  isDelivered(container: CreationRequest): boolean {
    return this.#undelivered.size === 0 || !this.#undelivered.has(creationKey(container));
  }
}

function creationKey({ sandboxId, config }: CreationRequest): string {
  return JSON.stringify([sandboxId, config.name, config.attempt ?? 0, config.image]);
}
