import { setTimeout as sleep } from 'node:timers/promises';
import { timerDelay } from '../../../base/concurrency.ts';
import { errorMessage, hasCode } from '../../../base/errors.ts';
import type { LifecycleHandler, PodContainer } from '../../pod/spec.ts';
import { execCommand, formatUrl, httpGet, type ProbeContext, resolveEndpoint } from './requests.ts';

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
