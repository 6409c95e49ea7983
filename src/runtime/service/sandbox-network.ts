// Joins a sandbox to its network, and takes it off again.
import { closeSync } from 'node:fs';
import { unlink } from 'node:fs/promises';
import { ignoring, LxpodError } from '../../base/errors.ts';
import { bootId, openProcessFile, type ProcessId } from '../../base/host/process.ts';
import { detachUnrecorded } from '../cni/cni.ts';
import { findNetns, netnsPath, prepareNetnsDirectory } from '../cni/netns.ts';
import type { Attachment, AttachResult } from '../cni/types.ts';
import { step } from '../shim/steps.ts';
import type { SandboxRecord } from '../store/records.ts';
import type { Context } from './context.ts';
import { detachCards, detachLostCards } from './sandbox-cards.ts';

/** Binds the pause process's network namespace at its name, and runs the plugins. */
export async function attachNetwork(context: Context, attachment: Attachment, pause: ProcessId): Promise<AttachResult> {
  const netns = netnsPath(attachment.sandboxId);
  await prepareNetnsDirectory();
  await withNamespaceOf(pause, (source) => {
    if (!source) throw new LxpodError('failed', "the Pod's pause process ended at once");
    return context.spawner.runSteps([step.bind(source, netns)]);
  });
  return context.network.attach(attachment, netns, context.spawner.tryProgram);
}

export async function detachNetwork(context: Context, sandbox: SandboxRecord): Promise<void> {
  const { id, attachment, attached } = sandbox;
  if (!attachment) return;
  await detachCards(context, sandbox);
  // The namespace of a sandbox that version 0.2.0 started has no name.
  await withNamespaceOf(sandbox.bootId === bootId() ? sandbox.holder : undefined, (unnamed) => {
    const state = { netns: findNetns(id) ?? unnamed, result: attached?.result };
    return context.network.detach(attachment, state, context.spawner.tryProgram);
  });
  await removeNetns(context, id);
}

/** Detaches a sandbox whose record is lost, from the network that a new Pod would get. */
export async function detachLostSandbox(context: Context, id: string): Promise<void> {
  await detachLostCards(context, id);
  await detachUnrecorded(context.network, await context.network.currentConfig(), id, context.spawner.tryProgram);
  await removeNetns(context, id);
}

/** Throws unless the network can take Pods. A cluster asks every few seconds, so this also starts a GC that is due. */
export async function checkNetwork({ network, sandboxes, spawner, onWarning }: Context): Promise<void> {
  const listAttachments = (): Attachment[] =>
    sandboxes.list().flatMap(({ state, attachment }) => (attachment && state !== 'stopped' ? [attachment] : []));
  network.addOn?.collectGarbage(listAttachments, spawner.tryProgram).catch(onWarning);
  await (network.addOn?.checkStatus(spawner.tryProgram) ?? network.currentConfig());
}

async function removeNetns({ spawner, onWarning }: Context, id: string): Promise<void> {
  if (findNetns(id)) await spawner.runSteps([step.unmount(netnsPath(id))]);
  // This fails while someone has a private copy of /run mounted, which must not keep the Pod from stopping.
  await unlink(netnsPath(id)).catch(ignoring('ENOENT')).catch(onWarning);
}

/** Gives `use` the path of an open namespace. If a path held a PID that was reused, a plugin could delete the host's eth0. */
async function withNamespaceOf(pause: ProcessId | undefined, use: (path?: string) => Promise<unknown>): Promise<void> {
  const fd = pause && openProcessFile(pause, 'ns/net');
  try {
    await use(fd === undefined ? undefined : `/proc/${process.pid}/fd/${fd}`);
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}
