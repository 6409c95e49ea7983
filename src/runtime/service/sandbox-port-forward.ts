import { Duplex } from 'node:stream';
import { LxpodError } from '../../base/errors.ts';
import { step } from '../shim/steps.ts';
import { getReadyPause } from '../store/records.ts';
import type { Context } from './context.ts';

/** Implements `Runtime.portForward`. A helper enters the Pod's network, connects, and copies the bytes both ways. */
export async function portForward(context: Context, sandboxId: string, port: number): Promise<Duplex> {
  if (!Number.isInteger(port) || port < 1 || port > 65_535) throw new LxpodError('invalid', `${port} is not a port`);
  const pause = getReadyPause(context.sandboxes.get(sandboxId));
  const { helper, stdin, stdout, stderr } = await context.spawner.startWithStreams('dialer');
  stderr.resume();
  const connection = Duplex.from({ readable: stdout, writable: stdin });
  // Errors show in the stream's state. The empty listener prevents a crash after the caller has left.
  connection.on('error', () => {}).on('close', () => helper.close());
  try {
    await helper.run([step.target(pause), step.enter('net'), step.connect(port)]);
    return connection;
  } catch (error) {
    connection.destroy();
    throw error;
  }
}
