import { connect } from 'node:net';
import { hasCode, LxpodError } from '../../../base/errors.ts';
import { pathsFromEnv } from '../../../base/host/paths.ts';
import { Client } from '../../../client/client.ts';
import { apiSocket, unixTransport } from '../../../client/transport.ts';
import { reportError, reportStatusError, printWarning } from '../messages.ts';
import { RestMapper } from './rest-mapper.ts';

export interface Connection {
  readonly client: Client;
  readonly discovery: RestMapper;
}

/** Runs a command's work against the local API, starting the daemon first if none runs. */
export async function withApi(work: (connection: Connection) => Promise<void>): Promise<void> {
  // A reader such as `head` may leave before we have said everything.
  process.stdout.on('error', (error) => {
    if (!hasCode(error, 'EPIPE')) reportError(error);
    process.exit();
  });
  const paths = pathsFromEnv();
  const socket = apiSocket(paths);
  if (!(await isListening(socket))) {
    const { startDaemon } = await import('./start-daemon.ts');
    await startDaemon(paths, () => isListening(socket));
  }
  const client = new Client(unixTransport(socket), { onWarning: printWarning });
  try {
    await work({ client, discovery: new RestMapper(client) });
  } catch (error) {
    reportStatusError(error);
  } finally {
    client.close();
  }
}

function isListening(path: string): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const socket = connect({ path }, () => {
      socket.destroy();
      resolve(true);
    });
    socket.on('error', (cause) => {
      if (hasCode(cause, 'ENOENT', 'ECONNREFUSED')) return resolve(false);
      const hint = hasCode(cause, 'EACCES') ? 'Only root may use it. Run the command with sudo.' : undefined;
      reject(new LxpodError('unavailable', `cannot reach the API at ${path}: ${cause.message}`, { hint, cause }));
    });
  });
}
