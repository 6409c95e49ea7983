import { LxpodError } from '../../base/errors.ts';
import { servePortForward } from '../../client/streaming/forward-serve.ts';
import type { StreamOptions } from '../../client/streaming/protocol.ts';
import { serveRemoteCommand } from '../../client/streaming/session-serve.ts';
import type { Session } from '../../runtime/runtime.ts';
import { requireContainerId } from './container-calls.ts';
import { collectOutput } from './exec-sync.ts';
import { requireSandboxId } from './sandbox-calls.ts';
import type { Backend, HandlersFor } from './service.ts';
import { required, toTimeoutSeconds } from './values.ts';

type SessionRequest = StreamOptions & { readonly containerId: string };

export function streamingHandlers({
  runtime,
  streams,
}: Backend): HandlersFor<'execSync' | 'exec' | 'attach' | 'portForward'> {
  function registerSession(
    kind: string,
    request: SessionRequest,
    start: (id: string) => Promise<Session>,
  ): { url: string } {
    const { stdin, stdout, stderr, tty } = request;
    if (!stdin && !stdout && !stderr) throw new LxpodError('invalid', 'ask for one of stdin, stdout and stderr');
    if (tty && stderr) throw new LxpodError('invalid', 'a terminal has no separate stderr');
    const { id, state } = runtime().getContainer(requireContainerId(request));
    if (state !== 'running') throw new LxpodError('wrong-state', `the container ${id} is not running: it is ${state}`);
    return { url: streams.register(kind, (upgrade) => serveRemoteCommand(upgrade, request, () => start(id))) };
  }

  return {
    async execSync(request, { signal }) {
      const session = await runtime().exec(requireContainerId(request), { command: requireCommand(request) });
      return collectOutput(session, toTimeoutSeconds(request.timeout), signal);
    },

    exec(request) {
      const options = { command: requireCommand(request), stdin: request.stdin, tty: request.tty };
      return registerSession('exec', request, (id) => runtime().exec(id, options));
    },

    attach(request) {
      // Kubelet sends the container's `tty`, not the client's. A client that asks for stderr has no terminal.
      const tty = request.tty && !request.stderr;
      return registerSession('attach', { ...request, tty }, (id) => runtime().attach(id, { stdin: request.stdin }));
    },

    portForward(request) {
      const { id, ready } = runtime().getSandbox(requireSandboxId(request));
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
