import { randomBytes } from 'node:crypto';
import { LxpodError } from '../../base/errors.ts';
import { bootId } from '../../base/host/process-id.ts';
import { together } from '../../base/host/together.ts';
import { setLimits } from '../cgroups/limits.ts';
import { limitPids } from '../cgroups/pids.ts';
import { sandboxCgroup } from '../cgroups/placement.ts';
import type { Attachment } from '../cni/types.ts';
import type { SandboxConfig } from '../config.ts';
import type { Context } from '../context.ts';
import { nextCreationTime } from '../creation-time.ts';
import { extrasFor } from '../instance/extras.ts';
import type { SandboxRecord } from '../records.ts';
import { step } from '../shim/steps.ts';
import { writeSandboxFiles } from './files.ts';
import { startHolder } from './holder.ts';
import { discardSandbox, removeUnfinishedSandbox } from './stop.ts';
import { sysctlSteps } from './sysctls.ts';

export async function runSandbox(context: Context, config: SandboxConfig): Promise<SandboxRecord> {
  // What is going to be refused is refused before anything is made.
  sysctlSteps(config);
  extrasFor(context, config);
  const twin = twinOf(context, config);
  if (twin) await removeUnfinishedSandbox(context, twin.id);
  const id = randomBytes(32).toString('hex');
  const sandbox: SandboxRecord = {
    id,
    state: 'starting',
    config,
    createdAt: nextCreationTime(context, config.uid),
    bootId: bootId(),
    cgroup: sandboxCgroup(context.cgroupDriver, id, config.cgroupParent),
    attachment: config.hostNetwork ? undefined : await attachmentFor(context, id, config),
  };

  return context.sandboxes.inTurn(id, async () => {
    refuseTwin(context, config);
    try {
      await context.sandboxes.add(sandbox);
      const ready = await bringUp(context, sandbox);
      context.emit({ type: 'created', sandboxId: id });
      context.emit({ type: 'started', sandboxId: id });
      return ready;
    } catch (error) {
      await discardSandbox(context, id).catch(context.onWarning);
      throw error;
    }
  });
}

async function attachmentFor(context: Context, sandboxId: string, config: SandboxConfig): Promise<Attachment> {
  const { name, namespace, uid, annotations = {}, ports = [] } = config;
  return { network: await context.network.current(), sandboxId, pod: { name, namespace, uid }, annotations, ports };
}

function twinOf(context: Context, config: SandboxConfig): SandboxRecord | undefined {
  const key = ({ name, namespace, uid, attempt = 0 }: SandboxConfig): string =>
    JSON.stringify([name, namespace, uid, attempt]);
  return context.sandboxes.all().find((other) => other.config.uid === config.uid && key(other.config) === key(config));
}

/** Kubelet repeats a call that timed out, and must not get two sandboxes for it. */
function refuseTwin(context: Context, config: SandboxConfig): void {
  const twin = twinOf(context, config);
  if (twin)
    throw new LxpodError('exists', `the Pod ${config.namespace}/${config.name} already has the sandbox ${twin.id}`);
}

async function bringUp(context: Context, sandbox: SandboxRecord): Promise<SandboxRecord> {
  const { id, config, attachment } = sandbox;
  const holder = await startHolder(context, sandbox);
  await context.sandboxes.update(id, { holder });
  const connect = async (): Promise<void> => {
    if (!attachment) return;
    const attached = await context.network.attach(attachment, `/proc/${holder.pid}/ns/net`, context.spawner.tryProgram);
    context.sandboxes.note(id, { attached });
  };
  const furnish = async (): Promise<void> => {
    await context.cgroups.delegate(sandbox.cgroup);
    limitPids(context.cgroups, sandbox.cgroup, context.podPids);
    await setLimits(context.cgroups, sandbox.cgroup, config.limits ?? {});
    writeSandboxFiles(context, sandbox);
  };
  await together(connect(), furnish());

  // After the network, as a sysctl may name eth0.
  const sysctls = sysctlSteps(config);
  if (sysctls.length > 0) await context.spawner.runSteps([step.target(holder), step.targetUserNamespace(), ...sysctls]);
  return context.sandboxes.update(id, { state: 'ready' });
}
