import { LxpodError } from '../../base/errors.ts';
import { servePortForward } from '../../client/streaming/forward-serve.ts';
import type { StreamOptions } from '../../client/streaming/protocol.ts';
import { serveSession } from '../../client/streaming/session-serve.ts';
import type { Session } from '../../runtime/runtime.ts';
import { containerId } from './container-calls.ts';
import { collect } from './exec-sync.ts';
import { sandboxId } from './sandbox-calls.ts';
import type { Backend, Calls } from './service.ts';
import { required, seconds } from './values.ts';

type SessionRequest = StreamOptions & { readonly containerId: string };

export function streamCalls({ runtime, streams }: Backend): Calls<'execSync' | 'exec' | 'attach' | 'portForward'> {
  function offer(kind: string, request: SessionRequest, start: (id: string) => Promise<Session>): { url: string } {
    const { stdin, stdout, stderr, tty } = request;
    if (!stdin && !stdout && !stderr) throw new LxpodError('invalid', 'ask for one of stdin, stdout and stderr');
    if (tty && stderr) throw new LxpodError('invalid', 'a terminal has no separate stderr');
    const { id, state } = runtime().getContainer(containerId(request));
    if (state !== 'running') throw new LxpodError('wrong-state', `the container ${id} is not running: it is ${state}`);
    return { url: streams.offer(kind, (upgrade) => serveSession(upgrade, request, () => start(id))) };
  }

  return {
    async execSync(request, { signal }) {
      const session = await runtime().exec(containerId(request), { command: commandOf(request) });
      return collect(session, seconds(request.timeout), signal);
    },

    exec(request) {
      const options = { command: commandOf(request), stdin: request.stdin, tty: request.tty };
      return offer('exec', request, (id) => runtime().exec(id, options));
    },

    attach(request) {
      // Kubelet sends the container's `tty`, not the client's. A client that asks for stderr has no terminal.
      const tty = request.tty && !request.stderr;
      return offer('attach', { ...request, tty }, (id) => runtime().attach(id, { stdin: request.stdin }));
    },

    portForward(request) {
      const { id, ready } = runtime().getSandbox(sandboxId(request));
      if (!ready) throw new LxpodError('wrong-state', `the sandbox ${id} is not ready`);
      const url = streams.offer('portforward', (upgrade, onWarning) =>
        servePortForward(upgrade, { ports: request.port, dial: (port) => runtime().portForward(id, port), onWarning }),
      );
      return { url };
    },
  };
}

function commandOf({ cmd }: { cmd: string[] }): string[] {
  required('cmd', cmd[0]);
  return cmd;
}
