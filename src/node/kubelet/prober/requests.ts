// The exec, TCP and HTTP requests that probes and lifecycle handlers send to a container.
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { connect, isIPv6 } from 'node:net';
import type { Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import type * as k8s from '@kubernetes/client-node';
import { withTimeout } from '../../../base/concurrency.ts';
import { LxpodError } from '../../../base/errors.ts';
import type { Runtime } from '../../../runtime/runtime.ts';
import type { ContainerSpec, PodContainer, StoredPod } from '../../pod/spec.ts';
import type { LocalNode } from '../host/local-node.ts';

/** The part of a pod worker's context that probes and lifecycle handlers use. */
export interface ProbeContext {
  readonly pod: StoredPod;
  readonly host: {
    readonly runtime: Runtime;
    readonly node: LocalNode;
    readonly isHeld?: (namespace: string) => boolean;
    readonly onWarning: (error: unknown) => void;
  };
  recordEvent(type: 'Warning', reason: string, message: string, container: PodContainer): void;
}

export interface Endpoint {
  readonly host: string;
  readonly port: number;
}

const MAX_OUTPUT_BYTES = 10 * 1024;
const MAX_REDIRECTS = 10;
/** How long to wait for output after a command exits. A child that it left behind may keep the pipe open forever. */
const OUTPUT_WAIT_MS = 200;

/** Resolves a handler's port, which may be a name, and its host, which defaults to the Pod's IP. */
export function resolveEndpoint(
  context: ProbeContext,
  container: { id: string; spec: ContainerSpec },
  { host, port }: { host?: string; port: k8s.IntOrString },
): Endpoint {
  const { runtime, node: machine } = context.host;
  const ips = context.pod.spec.hostNetwork
    ? machine.ips
    : runtime.getSandbox(runtime.getContainer(container.id).sandboxId).ips;
  const number = container.spec.ports?.find(({ name }) => name === port)?.containerPort ?? Number(port);
  if (!Number.isInteger(number)) throw new LxpodError('invalid', `port ${JSON.stringify(port)} not found`);
  const address = host || ips[0];
  if (!address) throw new LxpodError('wrong-state', 'the Pod has no address');
  return { host: address, port: number };
}

export function joinHostPort({ host, port }: Endpoint): string {
  return `${isIPv6(host) ? `[${host}]` : host}:${port}`;
}

/**
 * Runs a command in a container. If `signal` aborts, the command is killed and `code` is absent. Throws if it can't
 * start.
 */
export async function execCommand(
  runtime: Runtime,
  { id, command, signal }: { id: string; command: readonly string[]; signal: AbortSignal },
): Promise<{ code?: number; output: string }> {
  const session = await runtime.exec(id, { command });
  let output = '';
  const streams: Readable[] = [session.stdout, session.stderr];
  for (const stream of streams) {
    stream.setEncoding('utf8').on('data', (text: string) => (output = (output + text).slice(0, MAX_OUTPUT_BYTES)));
  }
  try {
    const aborted = signal.aborted ? Promise.resolve() : once(signal, 'abort');
    const code = await Promise.race([session.exit, aborted.then(() => undefined)]);
    if (code) {
      await withTimeout(OUTPUT_WAIT_MS, signal, (wait) =>
        Promise.allSettled(streams.map((each) => finished(each, { signal: wait }))),
      );
    }
    return { code, output };
  } finally {
    await session.close();
  }
}

export async function tcpConnect(endpoint: Endpoint, signal: AbortSignal): Promise<void> {
  const socket = connect(endpoint);
  try {
    await once(socket, 'connect', { signal });
  } finally {
    socket.on('error', () => {}).destroy();
  }
}

export function formatUrl(endpoint: Endpoint, { scheme = 'HTTP', path = '' }: k8s.V1HTTPGetAction): URL {
  return new URL(`${scheme.toLowerCase()}://${joinHostPort(endpoint)}${path.startsWith('/') ? '' : '/'}${path}`);
}

/**
 * Sends a GET and returns the status code. Like kubelet, it follows redirects to the same host and accepts any
 * certificate.
 */
export async function httpGet(
  first: URL,
  { headers, userAgent, signal }: { headers?: k8s.V1HTTPHeader[]; userAgent: string; signal: AbortSignal },
): Promise<number> {
  const custom = new Map<string, string[]>();
  for (const { name, value } of headers ?? [])
    custom.set(name.toLowerCase(), [...(custom.get(name.toLowerCase()) ?? []), value]);
  const all = new Map([['user-agent', [userAgent]], ['accept', ['*/*']], ...custom]);
  // An empty value removes a default header.
  for (const name of ['user-agent', 'accept']) if (all.get(name)?.[0] === '') all.delete(name);
  const sent = Object.fromEntries([...all].map(([name, values]) => [name, values.length === 1 ? values[0] : values]));

  let url = first;
  for (let count = 0; count < MAX_REDIRECTS; count++) {
    const { get } = url.protocol === 'https:' ? await import('node:https') : await import('node:http');
    const options = { headers: sent, signal, agent: false, rejectUnauthorized: false };
    const response = await new Promise<IncomingMessage>((resolve, reject) =>
      get(url, options, resolve).on('error', reject),
    );
    // Read the start of the body, so that the server doesn't see a reset in the middle of a short response.
    let bytes = 0;
    for await (const chunk of response as AsyncIterable<Buffer>) if ((bytes += chunk.length) > MAX_OUTPUT_BYTES) break;
    const {
      statusCode = 0,
      headers: { location },
    } = response;
    const next = location && [301, 302, 303, 307, 308].includes(statusCode) ? new URL(location, url) : undefined;
    if (next?.hostname !== first.hostname) return statusCode;
    url = next;
  }
  throw new LxpodError('failed', `stopped after ${MAX_REDIRECTS} redirects`);
}
