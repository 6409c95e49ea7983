import { randomBytes } from 'node:crypto';
import { isAbsolute, resolve } from 'node:path';
import { LxpodError } from '../../errors.ts';
import { bootId } from '../../host/process-id.ts';
import type { Image } from '../../image/types.ts';
import { settingsFor } from '../cgroups/limits.ts';
import { containerCgroups } from '../cgroups/placement.ts';
import type { ContainerConfig } from '../config.ts';
import { confinementFor } from '../confinement/confinement.ts';
import type { Context } from '../context.ts';
import { parseEngineMap } from '../id-map.ts';
import { instanceName } from '../instance/name.ts';
import type { ContainerRecord, SandboxRecord } from '../records.ts';
import { hostnameOf } from '../sandbox/files.ts';
import { mapUsers, readyHolder } from '../sandbox/holder.ts';
import { commandFor } from './command.ts';
import { planInstance } from './instance.ts';
import { checkMounts } from './mounts.ts';
import { isUnprivilegedSystem, joinsOf } from './namespaces.ts';
import { discardContainer, removeUnfinishedContainer, volumeLease } from './remove.ts';

export async function createContainer(
  context: Context,
  sandboxId: string,
  config: ContainerConfig,
): Promise<ContainerRecord> {
  const id = randomBytes(32).toString('hex');
  const image = await context.images.find(config.image);
  if (!image) throw new LxpodError('not-found', `the image ${config.image} is not on this machine`);
  const draft = await describe(context, context.sandboxes.get(sandboxId), { id, config, image });
  const twin = twinOf(context, draft);
  if (twin?.state === 'creating') await removeUnfinishedContainer(context, twin.id);

  return context.containers.inTurn(id, async () => {
    // With no wait between this look and `add`, a sandbox that is being stopped either refuses us or knows of us.
    const sandbox = context.sandboxes.get(sandboxId);
    readyHolder(sandbox);
    refuseTwin(context, draft);
    try {
      await context.containers.add(draft);
      const created = await make(context, sandbox, draft, image);
      context.emit({ type: 'created', sandboxId: sandbox.id, containerId: id });
      return created;
    } catch (error) {
      await discardContainer(context, draft).catch(context.onWarning);
      throw error;
    }
  });
}

/** Works out all that needs no side effect, and so refuses most of what is wrong before anything is made. */
async function describe(
  context: Context,
  sandbox: SandboxRecord,
  { id, config, image }: { id: string; config: ContainerConfig; image: Image },
): Promise<ContainerRecord> {
  const { security = {} } = config;
  if (security.privileged && !sandbox.config.privileged) {
    throw new LxpodError('invalid', 'a privileged container needs a privileged sandbox');
  }
  settingsFor(context.cgroups.version, config.resources ?? {});
  await checkMounts(config, sandbox.config);
  const layers = image.kind === 'oci' ? image.layers : undefined;
  const command = commandFor(config, image, hostnameOf(sandbox.config));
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
    createdAt: Date.now(),
    bootId: bootId(),
    engine: { kind: context.engine.kind, socket: context.engine.socket },
    instance,
    cgroups: containerCgroups(sandbox.cgroup, id, instance),
    logPath: logPathOf(sandbox, config),
    imageId: image.id,
    imageRef: image.digests[0] ?? image.id,
    layers,
    volumeLayers: {},
    command,
    confinement: await confinementFor(security, { system: !layers, mapped }),
    idMap,
    sharesPids: joinsOf(context, sandbox, { config, command, layers }).pid !== undefined,
  };
}

function logPathOf({ config: { logDirectory } }: SandboxRecord, { logPath }: ContainerConfig): string | undefined {
  return logPath && (logDirectory || isAbsolute(logPath)) ? resolve(logDirectory ?? '/', logPath) : undefined;
}

function twinOf(
  context: Context,
  { sandboxId, config: { name, attempt = 0 } }: ContainerRecord,
): ContainerRecord | undefined {
  return context.containers
    .all()
    .find(
      (other) => other.sandboxId === sandboxId && other.config.name === name && (other.config.attempt ?? 0) === attempt,
    );
}

function refuseTwin(context: Context, container: ContainerRecord): void {
  const twin = twinOf(context, container);
  if (twin) throw new LxpodError('exists', `the Pod already has the container ${twin.config.name}, as ${twin.id}`);
}

async function make(
  context: Context,
  sandbox: SandboxRecord,
  container: ContainerRecord,
  image: Image,
): Promise<ContainerRecord> {
  const { id } = container;
  await context.images.lease(id, image.id);
  const volumeLayers = await leaseVolumeImages(context, container);
  const { instance, engineDevices } = await planInstance(context, sandbox, container, image);
  if (container.layers && !engineDevices) {
    const rawLxc = instance.config['raw.lxc'];
    return context.containers.update(id, { state: 'created', volumeLayers, rawLxc, dueInstance: instance });
  }
  await context.instances.create(id, instance, { unpacks: image.kind === 'system' });

  let { idMap } = container;
  if (isUnprivilegedSystem(container)) {
    idMap = parseEngineMap((await context.instances.get(container)).config['volatile.idmap.next'] ?? '[]');
    if (joinsOf(context, sandbox, container).user !== undefined) mapUsers(readyHolder(sandbox), idMap);
  }
  return context.containers.update(id, { state: 'created', volumeLayers, idMap, engineDevices });
}

async function leaseVolumeImages(
  context: Context,
  { id, config }: ContainerRecord,
): Promise<ContainerRecord['volumeLayers']> {
  const layers: Record<number, readonly string[]> = {};
  for (const [index, { source }] of (config.mounts ?? []).entries()) {
    if (typeof source === 'string') continue;
    const image = await context.images.lease(volumeLease(id, index), source.image);
    if (image.kind !== 'oci')
      throw new LxpodError('unsupported', `the system image ${source.image} cannot be a volume`);
    layers[index] = image.layers;
  }
  return layers;
}
