import type { Engine, Operation } from '../engine/engine.ts';

/**
 * Starts an operation and waits for it. `signal` ends only the wait: whoever clears up afterwards can wait for an
 * operation that the engine lists, but not for a request that is still on its way.
 */
export async function runOperation(
  engine: Engine,
  path: string,
  { body, signal }: { body: object; signal?: AbortSignal },
): Promise<void> {
  signal?.throwIfAborted();
  const { id } = await engine.call<Operation<unknown>>('POST', path, { body });
  await engine.wait(id, signal);
}
