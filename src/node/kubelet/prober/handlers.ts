// Runs probes and lifecycle hooks against a container: exec, HTTP, TCP, gRPC and sleep.
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { connect } from 'node:net';
import { finished } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import type * as k8s from '@kubernetes/client-node';
import { timerDelay, withTimeout } from '../../../base/concurrency.ts';
import { errorMessage, hasCode, LxpodError } from '../../../base/errors.ts';
import { type HostPort, joinHostPort } from '../../../base/net.ts';
import type { Probe } from '../../../kube/types/core.ts';
import type { Wire } from '../../../kube/types/meta.ts';
import type { Runtime } from '../../../runtime/runtime.ts';
import type { PodContainer, StoredPod } from '../../pod/spec.ts';
import type { LocalNode } from '../host/local-node.ts';
import { expandVariables } from '../runtime-config/environment.ts';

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

/** The running container that a handler is sent to. */
export interface Target {
  readonly id: string;
  readonly container: PodContainer;
  readonly signal: AbortSignal;
}

type Hook = Wire<k8s.V1LifecycleHandler>;
type Address = { host?: string; port: k8s.IntOrString };

const MAX_OUTPUT_BYTES = 10 * 1024;
const MAX_REDIRECTS = 10;
/** How long to wait for output after a command exits. A child that it left behind may keep the pipe open forever. */
const OUTPUT_WAIT_MS = 200;

/** Runs a probe once, and returns the reason if it failed. Throws if the probe couldn't be run; its result is then unknown. */
export function runProbe(context: ProbeContext, target: Target, probe: Probe): Promise<string | undefined> {
  const { timeoutSeconds = 1 } = probe;
  return withTimeout(1000 * timeoutSeconds, target.signal, async (signal) => {
    const failure = (what: string) => (error: unknown) =>
      `${what}: ${signal.aborted ? `timed out after ${timeoutSeconds}s` : errorMessage(error)}`;
    if (probe.httpGet) {
      const url = formatUrl(resolveEndpoint(context, target, probe.httpGet), probe.httpGet);
      return httpGet(url, { headers: probe.httpGet.httpHeaders, userAgent: 'kube-probe/1.34', signal }).then(
        (status) => (status >= 200 && status < 400 ? undefined : `HTTP probe failed with statuscode: ${status}`),
        failure(`Get "${url.href}"`),
      );
    }
    if (probe.tcpSocket) {
      const { host, port } = resolveEndpoint(context, target, probe.tcpSocket);
      const socket = connect(port, host).on('error', () => {});
      return once(socket, 'connect', { signal })
        .then(() => undefined, failure(`dial tcp ${joinHostPort(host, port)}`))
        .finally(() => socket.destroy());
    }
    if (probe.grpc) {
      const { host, port } = resolveEndpoint(context, target, probe.grpc);
      const { checkGrpcHealth } = await import('./grpc-health.ts');
      return checkGrpcHealth(joinHostPort(host, port), probe.grpc.service ?? '', signal).then(
        (status) => (status === 'SERVING' ? undefined : `service unhealthy (responded with "${status}")`),
        failure(`health rpc to "${joinHostPort(host, port)}" failed`),
      );
    }
    // Like kubelet, expand only the variables that have a literal value in the spec.
    const variables = new Map((target.container.spec.env ?? []).map(({ name, value = '' }) => [name, value]));
    const command = (probe.exec?.command ?? []).map((arg) => expandVariables(arg, variables));
    const { code, output } = await execCommand(context, { ...target, signal }, command);
    if (code === undefined) return `command timed out: "${command.join(' ')}" timed out after ${timeoutSeconds}s`;
    return code === 0 ? undefined : output;
  });
}

/** Runs the container's postStart or preStop hook, if it has one. Returns false, after recording an Event, if it failed. */
export async function runHook(context: ProbeContext, target: Target, name: 'postStart' | 'preStop'): Promise<boolean> {
  const hook = target.container.spec.lifecycle?.[name];
  const failure = hook && (await runLifecycleHandler(context, target, hook).catch(errorMessage));
  if (!failure || target.signal.aborted) return true;
  const title = name === 'postStart' ? 'PostStartHook' : 'PreStopHook';
  context.recordEvent('Warning', `Failed${title}`, `${title} failed: ${failure}`, target.container);
  return false;
}

async function runLifecycleHandler(context: ProbeContext, target: Target, hook: Hook): Promise<string | void> {
  const { signal } = target;
  if (hook.sleep) return sleep(timerDelay(1000 * Number(hook.sleep.seconds)), undefined, { signal });
  if (hook.exec) {
    // The command and its output may contain secrets, so they stay out of the Event, as under kubelet.
    const { code } = await execCommand(context, target, hook.exec.command ?? []);
    return code === 0 ? undefined : `its command exited with ${code}`;
  }
  if (!hook.httpGet) return 'invalid handler: only exec, httpGet and sleep can be hooks';
  const endpoint = resolveEndpoint(context, target, hook.httpGet);
  const options = { headers: hook.httpGet.httpHeaders, userAgent: 'kube-lifecycle/1.34', signal };
  // Like kubelet, accept any HTTP status, and retry without TLS if the server doesn't speak it.
  await httpGet(formatUrl(endpoint, hook.httpGet), options).catch((error: unknown) => {
    if (!hasCode(error, 'EPROTO')) throw error;
    return httpGet(formatUrl(endpoint, { path: hook.httpGet?.path }), { ...options, headers: [] });
  });
}

/** Resolves a handler's port, which may be a name, and its host, which defaults to the Pod's IP. */
function resolveEndpoint({ pod, host: { runtime, node } }: ProbeContext, target: Target, address: Address): HostPort {
  const { ips } = pod.spec.hostNetwork ? node : runtime.getSandbox(runtime.getContainer(target.id).sandboxId);
  const port =
    target.container.spec.ports?.find(({ name }) => name === address.port)?.containerPort ?? Number(address.port);
  if (!Number.isInteger(port)) throw new LxpodError('invalid', `port ${JSON.stringify(address.port)} not found`);
  const host = address.host || ips[0];
  if (!host) throw new LxpodError('wrong-state', 'the Pod has no address');
  return { host, port };
}

/**
 * Runs a command. If `signal` aborts, the command is killed and `code` is absent. Throws if it can't start. The output of a
 * command that succeeds may be incomplete, unless `needsOutput` is set.
 */
export async function execCommand(
  { host }: ProbeContext,
  { id, signal }: Target,
  command: readonly string[],
  { needsOutput = false } = {},
): Promise<{ code?: number; output: string }> {
  const session = await host.runtime.exec(id, { command });
  let output = '';
  const streams = [session.stdout, session.stderr];
  for (const stream of streams) {
    stream.setEncoding('utf8').on('data', (text: string) => (output = (output + text).slice(0, MAX_OUTPUT_BYTES)));
  }
  try {
    const aborted = signal.aborted ? Promise.resolve() : once(signal, 'abort');
    const code = await Promise.race([session.exit, aborted.then(() => undefined)]);
    if (code || needsOutput) {
      await withTimeout(OUTPUT_WAIT_MS, signal, (wait) =>
        Promise.allSettled(streams.map((each) => finished(each, { signal: wait }))),
      );
    }
    return { code, output };
  } finally {
    await session.close();
  }
}

function formatUrl({ host, port }: HostPort, { scheme = 'HTTP', path = '' }: { scheme?: string; path?: string }): URL {
  return new URL(`${scheme.toLowerCase()}://${joinHostPort(host, port)}${path.startsWith('/') ? '' : '/'}${path}`);
}

/** Returns the status of a GET. Like kubelet, it follows redirects to the same host and accepts any certificate. */
async function httpGet(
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
    const { statusCode = 0 } = response;
    const { location } = response.headers;
    const next = location && [301, 302, 303, 307, 308].includes(statusCode) ? new URL(location, url) : undefined;
    if (next?.hostname !== first.hostname) return statusCode;
    url = next;
  }
  throw new LxpodError('failed', `stopped after ${MAX_REDIRECTS} redirects`);
}
