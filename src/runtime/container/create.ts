import { randomBytes } from 'node:crypto';
import { isAbsolute, join, resolve } from 'node:path';
import { LxpodError } from '../../errors.ts';
import { bootId } from '../../host/process-id.ts';
import type { Image } from '../../image/types.ts';
import { settingsFor } from '../cgroups/limits.ts';
import { containerCgroups } from '../cgroups/placement.ts';
import type { ContainerConfig } from '../config.ts';
import { confinementFor } from '../confinement/confinement.ts';
import type { Context } from '../context.ts';
import { nextCreationTime } from '../creation-time.ts';
import { parseEngineMap } from '../id-map.ts';
import { instanceName } from '../instance/name.ts';
import type { ContainerRecord, SandboxRecord } from '../records.ts';
import { copyImage } from '../root/image-copy.ts';
import { earlierInstance, markKept, noteKeptForPod, reuseInstance, rootKindOf } from '../root/keep.ts';
import { imageOf, inspectRoot } from '../root/origin.ts';
import { prepareVolume, rootInUse, rootMountOf } from '../root/volume.ts';
import { hostnameOf } from '../sandbox/files.ts';
import { mapUsers, readyHolder } from '../sandbox/holder.ts';
import { ownerUidOf } from '../sandbox/network-owner.ts';
import type { RootOrigin } from '../types.ts';
import { commandFor } from './command.ts';
import { planInstance, templateSettings } from './instance.ts';
import { checkMounts } from './mounts.ts';
import { isUnprivilegedSystem, joinsOf } from './namespaces.ts';
import { placesOf } from './places.ts';
import { discardContainer, removeUnfinishedContainer, volumeLease } from './remove.ts';
import { abandonStart } from './start.ts';

/** Where a container's root comes from. */
interface Source {
  readonly image: Image;
  /** Set if the root has its files already. Then `image` only stands in for the one that they came from. */
  readonly origin?: RootOrigin;
  /** The instance that has them, unless a volume does. */
  readonly instance?: string;
}

export async function createContainer(
  context: Context,
  sandboxId: string,
  config: ContainerConfig,
): Promise<ContainerRecord> {
  const id = randomBytes(32).toString('hex');
  const source = await findSource(context, context.sandboxes.get(sandboxId), config);
  const draft = await describe(context, context.sandboxes.get(sandboxId), { id, config, source });
  const twin = twinOf(context, draft);
  if (twin?.state === 'creating') await removeUnfinishedContainer(context, twin.id);
  if (draft.keptInstance) await supersedeUnstarted(context, draft);

  return context.containers.inTurn(id, async () => {
    // With no wait between this look and `add`, a sandbox that is being stopped either refuses us or knows of us.
    const sandbox = context.sandboxes.get(sandboxId);
    readyHolder(sandbox);
    refuseTwin(context, draft);
    refuseSharedInstance(context, draft);
    try {
      await context.containers.add(draft);
      const created = await make(context, sandbox, draft, source);
      context.emit({ type: 'created', sandboxId: sandbox.id, containerId: id });
      return created;
    } catch (error) {
      await discardContainer(context, draft).catch(context.onWarning);
      throw error;
    }
  });
}

async function findSource(context: Context, sandbox: SandboxRecord, config: ContainerConfig): Promise<Source> {
  const onVolume = rootMountOf(config) !== undefined;
  const instance =
    config.rootInstance ??
    (config.keepsRootForPod && !onVolume ? await earlierInstance(context, sandbox, config) : undefined);
  const origin = await inspectRoot(context, { mounts: config.mounts, rootInstance: instance });
  if (origin) return { image: imageOf(origin), origin, instance };

  const image = await context.images.find(config.image);
  if (!image) throw new LxpodError('not-found', `the image ${config.image} is not on this machine`);
  if (onVolume && image.kind === 'oci') {
    const message = `only a system container can have a volume at /, and ${config.imageName ?? config.image} is an OCI image`;
    throw new LxpodError('unsupported', message, { hint: 'Mount the volume on the folder that has the data.' });
  }
  return { image };
}

/** Works out all that needs no side effect, and so refuses most of what is wrong before anything is made. */
async function describe(
  context: Context,
  sandbox: SandboxRecord,
  { id, config, source }: { id: string; config: ContainerConfig; source: Source },
): Promise<ContainerRecord> {
  const { image } = source;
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
    createdAt: nextCreationTime(context, sandbox.config.uid),
    bootId: bootId(),
    engine: { kind: context.engine.kind, socket: context.engine.socket },
    instance: source.instance ?? instance,
    keptInstance: source.instance === undefined ? undefined : true,
    cgroups: containerCgroups(sandbox.cgroup, id, instance),
    logPath: logPathOf(sandbox, config),
    imageId: image.id,
    imageRef: image.digests[0] ?? image.id,
    rootImage: source.origin?.image || undefined,
    layers,
    volumeLayers: {},
    command,
    confinement: await confinementFor(security, { system: !layers, mapped, networkOwner: ownerUidOf(sandbox) }),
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

/** Kubelet leaves a container that it made but failed to start, and makes another. That one needs the instance. */
async function supersedeUnstarted(context: Context, draft: ContainerRecord): Promise<void> {
  const podOf = ({ sandboxId }: ContainerRecord): string | undefined => context.sandboxes.find(sandboxId)?.config.uid;
  const isEarlier = (other: ContainerRecord): boolean =>
    podOf(other) === podOf(draft) &&
    other.config.name === draft.config.name &&
    (other.config.attempt ?? 0) < (draft.config.attempt ?? 0);
  for (const { id } of context.containers.all().filter(isEarlier)) {
    await context.containers.ifThere(id, async ({ state }) => {
      if (state === 'created') await abandonStart(context, id, { message: 'a later container has taken its root' });
    });
  }
}

/** In the same step as `add`, so that of two containers that want one kept instance, the second knows of the first. */
function refuseSharedInstance(context: Context, { instance, keptInstance }: ContainerRecord): void {
  if (!keptInstance) return;
  if (context.containers.all().some((other) => other.instance === instance && other.state !== 'exited'))
    throw rootInUse();
}

async function make(
  context: Context,
  sandbox: SandboxRecord,
  container: ContainerRecord,
  { image, origin }: Source,
): Promise<ContainerRecord> {
  const { id, config } = container;
  if (!origin) await context.images.lease(id, image.id);
  const volumeLayers = await leaseVolumeImages(context, container);
  const cloudInitId = await prepareRootVolume(context, sandbox, container, image);
  const { instance, engineDevices } = await planInstance(context, sandbox, container, { image, cloudInitId });
  if (container.layers && !engineDevices) {
    const rawLxc = instance.config['raw.lxc'];
    return context.containers.update(id, { state: 'created', volumeLayers, rawLxc, dueInstance: instance });
  }
  const rootKind = rootKindOf(container);
  const keepsForPod = config.keepsRootForPod && (rootKind === 'instance' || rootKind === 'kept');
  if (keepsForPod) await noteKeptForPod(context, container);
  if (rootKind === 'kept') await reuseInstance(context, container, instance);
  else await context.instances.create(id, instance, { unpacks: rootKind === 'instance' });
  if (keepsForPod && rootKind === 'instance') await markKept(context, container);

  let { idMap } = container;
  if (isUnprivilegedSystem(container)) {
    idMap = parseEngineMap((await context.instances.get(container)).config['volatile.idmap.next'] ?? '[]');
    if (joinsOf(context, sandbox, container).user !== undefined) mapUsers(readyHolder(sandbox), idMap);
  }
  return context.containers.update(id, { state: 'created', volumeLayers, idMap, engineDevices });
}

/** Returns the ID that cloud-init knows the volume by. */
async function prepareRootVolume(
  context: Context,
  sandbox: SandboxRecord,
  container: ContainerRecord,
  image: Image,
): Promise<string | undefined> {
  const { id, config } = container;
  const mount = rootMountOf(config);
  if (!mount || image.kind !== 'system') return undefined;
  return prepareVolume(context, {
    mount,
    staging: join(placesOf(context, id).staging, 'volume'),
    origin: { image: config.imageName ?? config.image, imageId: image.id },
    copyImage: async (folder) =>
      copyImage(context, container, { image, folder, settings: await templateSettings(context, sandbox, container) }),
  });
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
