// The record of a container that is about to be made.
import { isAbsolute, resolve } from 'node:path';
import { LxpodError } from '../../base/errors.ts';
import { bootId } from '../../base/host/process-id.ts';
import { toCgroupSettings } from '../cgroups/limits.ts';
import { containerCgroups } from '../cgroups/placement.ts';
import type { ContainerConfig } from '../config.ts';
import { resolveConfinement } from '../confinement/confinement.ts';
import type { Context } from '../context.ts';
import { nextCreationTime } from '../creation-time.ts';
import { instanceName } from '../instance/name.ts';
import type { ContainerRecord, SandboxRecord } from '../records.ts';
import type { RootSource } from '../root/origin.ts';
import { getHostname } from '../sandbox/files.ts';
import { networkOwnerUid } from '../sandbox/network-owner.ts';
import { resolveCommand } from './command.ts';
import { validateMounts } from './mounts.ts';
import { isUnprivilegedSystem, resolveNamespaces } from './namespaces.ts';

/** Works out all that needs no side effect, and so refuses most of what is wrong before anything is made. */
export async function buildRecord(
  context: Context,
  sandbox: SandboxRecord,
  { id, config, source }: { id: string; config: ContainerConfig; source: RootSource },
): Promise<ContainerRecord> {
  const { image } = source;
  const { security = {} } = config;
  if (security.privileged && !sandbox.config.privileged) {
    throw new LxpodError('invalid', 'a privileged container needs a privileged sandbox');
  }
  toCgroupSettings(context.cgroups.version, config.resources ?? {});
  await validateMounts(config, sandbox.config);
  const layers = image.kind === 'oci' ? image.layers : undefined;
  const command = resolveCommand(config, image, getHostname(sandbox.config));
  const { idMap } = sandbox.config;
  if (idMap && !layers && security.privileged) {
    throw new LxpodError('unsupported', 'a system container cannot be privileged in a Pod that has users of its own');
  }
  const mapped = idMap !== undefined || isUnprivilegedSystem({ layers, config });
  const instance = instanceName(sandbox.config.name, config.name, id);
  return {
    id,
    state: 'creating',
    sandboxId: sandbox.id,
    config,
    createdAt: nextCreationTime(context, sandbox.config.uid),
    bootId: bootId(),
    engine: { kind: context.engine.kind, socket: context.engine.socket },
    instance: source.instance ?? instance,
    keptInstance: source.instance === undefined ? undefined : true,
    cgroups: containerCgroups(sandbox.cgroup, id, instance),
    logPath: resolveLogPath(sandbox, config),
    imageId: image.id,
    imageRef: image.digests[0] ?? image.id,
    rootImage: source.origin?.image || undefined,
    layers,
    volumeLayers: {},
    command,
    confinement: await resolveConfinement(security, {
      system: !layers,
      mapped,
      networkOwner: networkOwnerUid(sandbox),
    }),
    idMap,
    sharesPids: resolveNamespaces(context, sandbox, { config, command, layers }).pid !== undefined,
  };
}

function resolveLogPath({ config: { logDirectory } }: SandboxRecord, { logPath }: ContainerConfig): string | undefined {
  return logPath && (logDirectory || isAbsolute(logPath)) ? resolve(logDirectory ?? '/', logPath) : undefined;
}
