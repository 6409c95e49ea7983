/** Runs `work` with a signal that the first Ctrl-C or SIGTERM aborts, so that it can clean up. A second ends lxpod. */
export async function interruptible<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const controller = new AbortController();
  const restore = (): void => void process.off('SIGINT', abort).off('SIGTERM', abort);
  function abort(): void {
    restore();
    controller.abort();
  }
  process.on('SIGINT', abort).on('SIGTERM', abort);
  return work(controller.signal).finally(restore);
}
