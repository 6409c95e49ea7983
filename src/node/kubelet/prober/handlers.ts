import { setTimeout as sleep } from 'node:timers/promises';
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { connect, isIPv6 } from 'node:net';
import type { Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import type * as k8s from '@kubernetes/client-node';

import { timerDelay, withTimeout } from '../../../base/concurrency.ts';
import { errorMessage, hasCode, LxpodError } from '../../../base/errors.ts';
import type { Probe } from '../../../kube/types/core.ts';
import type { Runtime } from '../../../runtime/runtime.ts';
import type { ContainerSpec, LifecycleHandler, PodContainer, StoredPod } from '../../pod/spec.ts';
import type { LocalNode } from '../host/local-node.ts';
import { expandVariables } from '../runtime-config/environment.ts';

interface ProbeRun {
  readonly probe: Probe;
  readonly id: string;
  readonly spec: ContainerSpec;
  readonly signal: AbortSignal;
}

/**
 * Runs a probe once, and returns the reason if it failed. Throws if the probe couldn't be run; its result is then
 * unknown.
 */
export function runProbe(context: ProbeContext, run: ProbeRun): Promise<string | undefined> {
  return withTimeout(1000 * timeoutSeconds(run), run.signal, (signal) => probeOnce(context, { ...run, signal }));
}

function timeoutSeconds({ probe }: ProbeRun): number {
  return probe.timeoutSeconds ?? 1;
}

async function probeOnce(context: ProbeContext, run: ProbeRun): Promise<string | undefined> {
  const { probe, id, spec, signal } = run;
  const failure = (what: string) => (error: unknown) =>
    `${what}: ${signal.aborted ? `timed out after ${timeoutSeconds(run)}s` : errorMessage(error)}`;

  if (probe.httpGet) {
    const url = formatUrl(resolveEndpoint(context, run, probe.httpGet), probe.httpGet);
    return httpGet(url, { headers: probe.httpGet.httpHeaders, userAgent: 'kube-probe/1.34', signal }).then(
      (status) => (status >= 200 && status < 400 ? undefined : `HTTP probe failed with statuscode: ${status}`),
      failure(`Get "${url.href}"`),
    );
  }
  if (probe.tcpSocket) {
    const endpoint = resolveEndpoint(context, run, probe.tcpSocket);
    return tcpConnect(endpoint, signal).then(() => undefined, failure(`dial tcp ${joinHostPort(endpoint)}`));
  }
  if (probe.grpc) {
    const endpoint = resolveEndpoint(context, run, probe.grpc);
    const { checkGrpcHealth: grpcHealth } = await import('./grpc-health.ts');
    return grpcHealth(endpoint, probe.grpc.service ?? '', signal).then(
      (status) => (status === 'SERVING' ? undefined : `service unhealthy (responded with "${status}")`),
      failure(`health rpc to "${joinHostPort(endpoint)}" failed`),
    );
  }
  // Like kubelet, expand only the variables that have a literal value in the spec.
  const variables = new Map((spec.env ?? []).map(({ name, value = '' }) => [name, value]));
  const command = (probe.exec?.command ?? []).map((arg) => expandVariables(arg, variables));
  const { code, output } = await execCommand(context.host.runtime, { id, command, signal });
  if (code === undefined) return `command timed out: "${command.join(' ')}" timed out after ${timeoutSeconds(run)}s`;
  return code === 0 ? undefined : output;
}

interface HookRun {
  readonly hook: LifecycleHandler;
  readonly container: PodContainer;
  readonly id: string;
  readonly signal: AbortSignal;
}

/** Runs a postStart or preStop hook. Returns the reason if it failed. */
export function runLifecycleHandler(context: ProbeContext, run: HookRun): Promise<string | undefined> {
  return runHandler(context, run).catch(errorMessage);
}

async function runHandler(
  context: ProbeContext,
  { hook, container, id, signal }: HookRun,
): Promise<string | undefined> {
  if (hook.sleep) return sleep(timerDelay(1000 * Number(hook.sleep.seconds)), undefined, { signal });
  if (hook.exec) {
    const { command = [] } = hook.exec;
    // The command and its output may contain secrets, so they stay out of the Event, as under kubelet.
    const { code } = await execCommand(context.host.runtime, { id, command, signal });
    return code === 0 ? undefined : `its command exited with ${code}`;
  }
  if (!hook.httpGet) return 'invalid handler: only exec, httpGet and sleep can be hooks';
  const endpoint = resolveEndpoint(context, { id, spec: container.spec }, hook.httpGet);
  const options = { headers: hook.httpGet.httpHeaders, userAgent: 'kube-lifecycle/1.34', signal };
  // Like kubelet, accept any HTTP status, and retry without TLS if the server doesn't speak it.
  await httpGet(formatUrl(endpoint, hook.httpGet), options).catch((error: unknown) => {
    if (!hasCode(error, 'EPROTO')) throw error;
    return httpGet(formatUrl(endpoint, { port: endpoint.port, path: hook.httpGet?.path }), { ...options, headers: [] });
  });
  return undefined;
}

// The exec, TCP and HTTP requests that probes and lifecycle handlers send to a container.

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
