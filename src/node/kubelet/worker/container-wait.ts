import type { Runtime } from '../../../runtime/runtime.ts';

/** Resolves when each of these containers has exited or is gone, or when `signal` aborts. */
export function waitForExit(runtime: Runtime, ids: readonly string[], signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const check = (): void => {
      if (!signal?.aborted && runtime.listContainers().some(({ id, exit }) => !exit && ids.includes(id))) return;
      unsubscribe();
      signal?.removeEventListener('abort', check);
      resolve();
    };
    const unsubscribe = runtime.subscribe(({ type }) => (type === 'stopped' || type === 'deleted') && check());
    signal?.addEventListener('abort', check);
    check();
  });
}
