import { withTimeout } from '../../../base/concurrency.ts';
import { errorMessage } from '../../../base/errors.ts';
import type { Probe } from '../../../kube/types/core.ts';
import type { ContainerSpec } from '../../pod/spec.ts';
import { expandVariables } from '../runtime-config/environment.ts';
import {
  execCommand,
  formatUrl,
  httpGet,
  joinHostPort,
  type ProbeContext,
  resolveEndpoint,
  tcpConnect,
} from './requests.ts';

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
