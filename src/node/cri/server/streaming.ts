// CRI's ExecSync, Exec, Attach and PortForward RPCs.
import type { Readable } from 'node:stream';
import type { MessageInitShape } from '@bufbuild/protobuf';
import { LxpodError } from '../../../base/errors.ts';
import type { Session } from '../../../base/session.ts';
import { servePortForward } from '../../../client/streaming/portforward.ts';
import type { StreamOptions } from '../../../client/streaming/protocol.ts';
import { serveRemoteCommand } from '../../../client/streaming/remotecommand.ts';
import type { ExecSyncResponseSchema } from '../api/api.gen.ts';
import { containerIdOf, required, sandboxIdOf, toTimeoutSeconds } from '../convert/values.ts';
import { type Backend, type Handlers, MAX_MESSAGE_BYTES, MAX_OUTPUT_BYTES, type StreamingRpc } from './service.ts';

type SessionRequest = StreamOptions & { readonly containerId: string };

export function streamingHandlers({ runtime, streams }: Backend): Pick<Handlers, StreamingRpc> {
  function register(kind: string, request: SessionRequest, start: (id: string) => Promise<Session>): { url: string } {
    const { stdin, stdout, stderr, tty } = request;
    if (!stdin && !stdout && !stderr) throw new LxpodError('invalid', 'ask for one of stdin, stdout and stderr');
    if (tty && stderr) throw new LxpodError('invalid', 'a terminal has no separate stderr');
    const { id, state } = runtime().getContainer(containerIdOf(request));
    if (state !== 'running') throw new LxpodError('wrong-state', `the container ${id} is not running: it is ${state}`);
    return { url: streams.register(kind, (upgrade) => serveRemoteCommand(upgrade, request, () => start(id))) };
  }

  return {
    async execSync(request, { signal }) {
      const session = await runtime().exec(containerIdOf(request), { command: requireCommand(request) });
      return collectOutput(session, toTimeoutSeconds(request.timeout), signal);
    },

    exec(request) {
      const options = { command: requireCommand(request), stdin: request.stdin, tty: request.tty };
      return register('exec', request, (id) => runtime().exec(id, options));
    },

    attach(request) {
      // Kubelet sends the container's `tty`, not the client's. A client that asks for stderr has no terminal.
      const tty = request.tty && !request.stderr;
      return register('attach', { ...request, tty }, (id) => runtime().attach(id, { stdin: request.stdin }));
    },

    portForward(request) {
      const { id, ready } = runtime().getSandbox(sandboxIdOf(request));
      if (!ready) throw new LxpodError('wrong-state', `the sandbox ${id} is not ready`);
      const url = streams.register('portforward', (upgrade, onWarning) =>
        servePortForward(upgrade, { ports: request.port, dial: (port) => runtime().portForward(id, port), onWarning }),
      );
      return { url };
    },
  };
}

function requireCommand({ cmd }: { cmd: string[] }): string[] {
  required('cmd', cmd[0]);
  return cmd;
}

type ExecResult = MessageInitShape<typeof ExecSyncResponseSchema>;

/** Space reserved in the response for the field tags and the exit code. */
const ENVELOPE_BYTES = 64;

/** Collects a command's output. At the timeout, unless that is 0, the command is killed with all its children. */
async function collectOutput(session: Session, timeoutSeconds: number, signal: AbortSignal): Promise<ExecResult> {
  let timer: NodeJS.Timeout | undefined;
  const interrupted = new Promise<never>((_resolve, reject) => {
    const timeOut = (): void => reject(new LxpodError('timeout', `the command timed out after ${timeoutSeconds} s`));
    if (timeoutSeconds > 0) timer = setTimeout(timeOut, timeoutSeconds * 1000);
    if (signal.aborted) reject(signal.reason);
    signal.addEventListener('abort', () => reject(signal.reason));
  });
  try {
    const ended = Promise.all([readCapped(session.stdout), readCapped(session.stderr), session.exit]);
    const [stdout, stderr, exitCode] = await Promise.race([ended, interrupted]);
    return { stdout, stderr: stderr.subarray(0, MAX_MESSAGE_BYTES - ENVELOPE_BYTES - stdout.length), exitCode };
  } finally {
    clearTimeout(timer);
    await session.close();
  }
}

/** Returns the first `MAX_OUTPUT_BYTES`. It reads and discards the rest, so that the command never blocks. */
async function readCapped(output: Readable): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of output as AsyncIterable<Buffer>) {
    if (bytes < MAX_OUTPUT_BYTES) chunks.push(chunk);
    bytes += chunk.length;
  }
  return Buffer.concat(chunks, Math.min(bytes, MAX_OUTPUT_BYTES));
}
