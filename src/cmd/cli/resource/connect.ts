import { connect } from 'node:net';
import { hasCode, LxpodError } from '../../../base/errors.ts';
import { pathsFromEnv } from '../../../base/host/paths.ts';
import { Client } from '../../../client/client.ts';
import { apiSocket, unixTransport } from '../../../client/transport.ts';
import { printWarning, reportError, reportStatusError } from '../messages.ts';
import { RestMapper } from '../../../client/rest-mapper.ts';

export interface Connection {
  readonly client: Client;
  readonly discovery: RestMapper;
}

/** Runs a command against the local API. It prints a StatusError as kubectl does, and exits when stdout is closed. */
export async function withApi(work: (connection: Connection) => Promise<void>): Promise<void> {
  // A reader such as `head` may close the pipe before the command has printed everything.
  process.stdout.on('error', (error) => {
    if (!hasCode(error, 'EPIPE')) reportError(error);
    process.exit();
  });
  await withClient((client) => work({ client, discovery: new RestMapper(client) })).catch(reportStatusError);
}

/** Calls `work` with a client of the local API, and starts the daemon first if it isn't running. */
export async function withClient<T>(work: (client: Client) => Promise<T>): Promise<T> {
  const paths = pathsFromEnv();
  const socket = apiSocket(paths);
  if (!(await isListening(socket))) {
    const { startDaemon } = await import('./start-daemon.ts');
    await startDaemon(paths, () => isListening(socket));
  }
  const client = new Client(unixTransport(socket), { onWarning: printWarning });
  return work(client).finally(() => client.close());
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
