// A streaming server over local processes and loopback servers, and the clients that the tests talk to it with.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { connect, createServer as createTcpServer } from 'node:net';
import { onTestFinished } from 'vitest';
import { servePortForward } from '../../../../src/client/streaming/portforward.ts';
import { serveRemoteCommand } from '../../../../src/client/streaming/remotecommand.ts';

async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close());
  return server.address().port;
}

export function tcpServer(onConnection) {
  return listen(createTcpServer({ allowHalfOpen: true }, (socket) => onConnection(socket.on('error', () => {}))));
}

export async function shellSession(script) {
  const child = spawn('sh', ['-c', script]);
  const { stdin, stdout, stderr } = child;
  const exit = once(child, 'exit').then(([code]) => code ?? 137);
  const sizes = [];
  return { stdin, stdout, stderr, exit, sizes, resize: (size) => sizes.push(size), close: async () => child.kill(9) };
}

/** `served` holds how each connection ended: undefined, or the error. Only `ports` can be dialled. */
export async function streamingServer({ start, streams, ports = [] }) {
  const served = [];
  const warnings = [];
  async function dial(port) {
    if (!ports.includes(port)) throw new Error(`nothing listens on ${port}`);
    const socket = connect({ port, host: '127.0.0.1', allowHalfOpen: true });
    await once(socket, 'connect');
    return socket;
  }
  const server = createServer().on('upgrade', (request, socket, head) => {
    const upgrade = { request, socket, head };
    const options = { stdin: true, stdout: true, stderr: true, tty: false, ...streams };
    const work = start
      ? serveRemoteCommand(upgrade, options, start)
      : servePortForward(upgrade, { ports, dial, onWarning: (error) => warnings.push(error.message) });
    served.push(work.catch((error) => error));
  });
  return { url: `http://127.0.0.1:${await listen(server)}/`, served, warnings };
}

/** Resolves to the socket, or rejects with the HTTP status if the upgrade is refused. */
export function spdySocket(url, protocol) {
  return new Promise((resolve, reject) => {
    const headers = { Connection: 'Upgrade', Upgrade: 'SPDY/3.1', 'X-Stream-Protocol-Version': protocol };
    request(url, { method: 'POST', headers, agent: false })
      .on('upgrade', (_response, socket) => resolve(socket.setNoDelay().on('error', () => {})))
      .on('response', (response) => reject(new Error(`status ${response.resume().statusCode}`)))
      .on('error', reject)
      .end();
  });
}
