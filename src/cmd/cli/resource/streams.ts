// Opens the streaming subresources of a Pod: exec, attach and portforward.
import type { Socket } from 'node:net';
import { LxpodError } from '../../../base/errors.ts';
import type { Session } from '../../../base/session.ts';
import { type Client, pathWithQuery, type Query } from '../../../client/client.ts';
import { connectSession, type Endpoint } from '../../../client/streaming/client.ts';
import { isPodTerminal, type Pod, PODS } from '../../../kube/types/core.ts';

interface SessionRequest {
  readonly container: string;
  /** The command to exec. Without one, the session attaches to the container's main process. */
  readonly command?: readonly string[];
  readonly stdin: boolean;
  readonly tty?: boolean;
}

export function openSession(client: Client, pod: Pod, request: SessionRequest): Promise<Session> {
  const { command, stdin, tty } = request;
  const phase = pod.status?.phase;
  if (isPodTerminal(pod)) {
    const action = command ? 'exec into' : 'attach to';
    throw new LxpodError('wrong-state', `cannot ${action} a container in a completed pod; current phase is ${phase}`);
  }
  const query = { ...request, stdout: true, stderr: !tty };
  return connectSession(endpointOf(client, pod, command ? 'exec' : 'attach', query), { stdin });
}

export function endpointOf(client: Client, { metadata }: Pod, subresource: string, query?: Query): Endpoint {
  const path = client.resource(PODS, metadata?.namespace).path(metadata?.name, subresource);
  return {
    url: `http://localhost${pathWithQuery({ path, query })}`,
    createConnection: () => client.transport.connect() as Socket,
    // ws passes the headers on to node:http, which also accepts arrays as values.
    headers: client.transport.headers?.() as Endpoint['headers'],
  };
}
