import { Writable, type Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { acceptWebSocket, type Upgrade } from './upgrade.ts';

const BASE64_PROTOCOL = 'base64.binary.k8s.io';
const [NORMAL_CLOSURE, INTERNAL_ERROR] = [1000, 1011];

/** Sends a stream over a WebSocket that has no channels, like apimachinery's wsstream.Reader. Input is ignored. */
export async function serveReader(upgrade: Upgrade, source: Readable): Promise<void> {
  const [socket, protocol] = acceptWebSocket(upgrade, ['binary.k8s.io', BASE64_PROTOCOL]);
  const sink = new Writable({
    write: (data: Buffer, _, done) => socket.send(protocol === BASE64_PROTOCOL ? data.toString('base64') : data, done),
  });
  socket.on('error', () => {}).on('close', () => sink.destroy());
  // Kubernetes starts with an empty message, which tells the client that the stream is open.
  sink.write(Buffer.alloc(0));
  await pipeline(source, sink).then(
    () => socket.close(NORMAL_CLOSURE),
    () => socket.close(INTERNAL_ERROR),
  );
}
