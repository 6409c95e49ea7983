import { setTimeout as sleep } from 'node:timers/promises';
import { timerDelay } from '../../../base/concurrency.ts';
import { hasCode, errorMessage } from '../../../base/errors.ts';
import type { LifecycleHandler, PodContainer } from '../../pod/spec.ts';
import type { PodContext } from '../worker/context.ts';
import { resolveEndpoint, execCommand, httpGet, formatUrl } from './requests.ts';

interface HookRun {
  readonly hook: LifecycleHandler;
  readonly member: PodContainer;
  readonly id: string;
  readonly signal: AbortSignal;
}

/** Runs a postStart or preStop hook, and returns why it failed, if it did. */
export function runLifecycleHandler(context: PodContext, run: HookRun): Promise<string | undefined> {
  return runHandler(context, run).catch(errorMessage);
}

async function runHandler(context: PodContext, { hook, member, id, signal }: HookRun): Promise<string | undefined> {
  if (hook.sleep) return sleep(timerDelay(1000 * Number(hook.sleep.seconds)), undefined, { signal });
  if (hook.exec) {
    const { command = [] } = hook.exec;
    // Its words and its output may hold secrets, which kubelet too keeps out of Events.
    const { code } = await execCommand(context.host.runtime, { id, command, signal });
    return code === 0 ? undefined : `its command exited with ${code}`;
  }
  if (!hook.httpGet) return 'invalid handler: only exec, httpGet and sleep can be hooks';
  const endpoint = resolveEndpoint(context, { id, spec: member.spec }, hook.httpGet);
  const options = { headers: hook.httpGet.httpHeaders, userAgent: 'kube-lifecycle/1.34', signal };
  // Any status will do for kubelet, which also asks again in plain HTTP if the server speaks no TLS.
  await httpGet(formatUrl(endpoint, hook.httpGet), options).catch((error: unknown) => {
    if (!hasCode(error, 'EPROTO')) throw error;
    return httpGet(formatUrl(endpoint, { port: endpoint.port, path: hook.httpGet?.path }), { ...options, headers: [] });
  });
  return undefined;
}
