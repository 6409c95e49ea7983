import type { Duplex } from 'node:stream';

/**
 * Joins a client's stream to a connection in a Pod, with half-closes both ways, and settles when both are done with.
 * If the Pod resets its side, the client still gets what had been read, and then an ordinary end.
 */
export function splice(client: Duplex, pod: Duplex): Promise<void> {
  return new Promise((resolve) => {
    const close = (): void => {
      client.unpipe().resume().end();
      resolve();
    };
    // A client that closes with both halves ended may have left bytes that the Pod has yet to take.
    const abandon = (): unknown => (client.readableEnded && client.writableFinished) || pod.destroy();
    pod.on('error', () => {}).on('close', close);
    client.on('close', abandon);
    if (client.destroyed || pod.destroyed) {
      pod.destroy();
      close();
    } else client.pipe(pod).pipe(client);
  });
}
