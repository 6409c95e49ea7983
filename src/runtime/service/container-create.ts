// Implements `Runtime.createContainer`. It validates the configuration, writes the record, and then leases the images
// and plans the engine's instance. An OCI container's instance is created later, in parallel with its start.
import { randomBytes } from 'node:crypto';
import { isAbsolute, resolve } from 'node:path';
import { LxpodError } from '../../base/errors.ts';
import { bootId } from '../../base/host/process.ts';
import { withCdiDevices } from '../cdi/requests.ts';
import { validateLimits } from '../cgroups/limits.ts';
import { containerCgroups } from '../cgroups/paths.ts';
import type { ContainerConfig } from '../config.ts';
import { instanceName } from '../engine/instance-api.ts';
import { plannedSettings } from '../engine/instance-settings.ts';
import { NEXT_ID_MAP_KEY } from '../engine/keys.ts';
import { resolveConfinement } from '../security/confinement.ts';
import { networkOwnerUid, parseEngineIdMap } from '../security/user-namespace.ts';
import { resolveAnonymousVolumes, withoutCoveringVolumes } from '../spec/anonymous-volumes.ts';
import { explainYamlError, resolveCommand } from '../spec/command.ts';
import { validateMounts } from '../spec/mounts.ts';
import { resolveNamespaces } from '../spec/namespaces.ts';
import { getHostname } from '../spec/sandbox.ts';
import {
  type ContainerRecord,
  getReadyPause,
  isUnprivilegedSystem,
  type SandboxRecord,
  type VolumeLayers,
} from '../store/records.ts';
import { destroyContainer, removeUnfinishedContainer, volumeLeaseId } from './container-stop.ts';
import { type Context, nextCreationTime } from './context.ts';
import { planInstance } from './instance-plan.ts';
import { writeIdMap } from './pause.ts';
import { checkInstanceNotInUse, ensureInstance, failSupersededContainers } from './root-keep.ts';
import { findRootSource, type RootSource } from './root-source.ts';
import { prepareRootVolume } from './root-volume.ts';

export async function createContainer(
  context: Context,
  sandboxId: string,
  requested: ContainerConfig,
): Promise<ContainerRecord> {
  const config = await withCdiDevices(requested);
  const id = randomBytes(32).toString('hex');
  const source = await findRootSource(context, context.sandboxes.get(sandboxId), config);
  const record = await buildRecord(context, context.sandboxes.get(sandboxId), { id, config, source });
  const duplicate = findDuplicate(context, record);
  if (duplicate?.state === 'creating') await removeUnfinishedContainer(context, duplicate.id);
  if (record.keptInstance) await failSupersededContainers(context, record);

  return context.containers.withLock(id, async () => {
    // Nothing awaits between these checks and `add`, so a concurrent stop either fails them or sees the record.
    const sandbox = context.sandboxes.get(sandboxId);
    getReadyPause(sandbox);
    checkNoDuplicate(context, record);
    checkInstanceNotInUse(context, record);
    try {
      await context.containers.add(record);
      const created = await createResources(context, sandbox, record, source);
      context.emit({ type: 'created', sandboxId: sandbox.id, containerId: id });
      return created;
    } catch (error) {
      await destroyContainer(context, record).catch(context.onWarning);
      throw explainYamlError(error, config);
    }
  });
}

/** Resolves all that needs no side effect, so that most invalid configurations fail before anything is created. */
async function buildRecord(
  context: Context,
  sandbox: SandboxRecord,
  { id, config, source }: { id: string; config: ContainerConfig; source: RootSource },
): Promise<ContainerRecord> {
  const { image } = source;
  const { security = {} } = config;
  if (security.privileged && !sandbox.config.privileged) {
    throw new LxpodError('invalid', 'a privileged container needs a privileged sandbox');
  }
  validateLimits(context.cgroups, config.resources ?? {});
  await validateMounts(config, sandbox.config);
  const layers = image.kind === 'oci' ? image.layers : undefined;
  const command = resolveCommand(config, image, getHostname(sandbox.config));
  const { idMap } = sandbox.config;
  if (idMap && !layers && security.privileged) {
    throw new LxpodError('unsupported', 'a system container cannot be privileged in a Pod that has users of its own');
  }
  const mapped = idMap !== undefined || isUnprivilegedSystem({ layers, config });
  const networkOwner = networkOwnerUid(sandbox);
  const instance = instanceName(sandbox.config.name, config.name, id);
  return {
    id,
    state: 'creating',
    sandboxId: sandbox.id,
    config,
    createdAt: nextCreationTime(context, sandbox.config.uid),
    bootId: bootId(),
    engine: context.engine.address,
    instance: source.instance ?? instance,
    keptInstance: source.instance === undefined ? undefined : true,
    cgroups: containerCgroups(sandbox.cgroup, id, instance),
    logPath: resolveLogPath(sandbox, config),
    imageId: image.id,
    imageRef: image.digests[0] ?? image.id,
    rootImage: source.origin?.image || undefined,
    layers,
    volumeLayers: {},
    anonymousVolumes: await withoutCoveringVolumes(resolveAnonymousVolumes(config, image), config, layers),
    command,
    confinement: await resolveConfinement(security, { system: !layers, mapped, networkOwner }),
    idMap,
    sharesPids: resolveNamespaces(context.containers, sandbox, { config, command, layers }).pid !== undefined,
  };
}

function resolveLogPath({ config: { logDirectory } }: SandboxRecord, { logPath }: ContainerConfig): string | undefined {
  return logPath && (logDirectory || isAbsolute(logPath)) ? resolve(logDirectory ?? '/', logPath) : undefined;
}

function findDuplicate({ containers }: Context, { sandboxId, config }: ContainerRecord): ContainerRecord | undefined {
  const siblings = containers.list().filter((other) => other.sandboxId === sandboxId);
  const { name, attempt = 0 } = config;
  return siblings.find((other) => other.config.name === name && (other.config.attempt ?? 0) === attempt);
}

function checkNoDuplicate(context: Context, container: ContainerRecord): void {
  const duplicate = findDuplicate(context, container);
  if (duplicate)
    throw new LxpodError('exists', `the Pod already has the container ${duplicate.config.name}, as ${duplicate.id}`);
}

async function createResources(
  context: Context,
  sandbox: SandboxRecord,
  container: ContainerRecord,
  { image, origin }: RootSource,
): Promise<ContainerRecord> {
  const { id } = container;
  if (!origin) await context.images.lease(id, image.id);
  const volumeLayers = await leaseVolumeImages(context, container);
  const cloudInitId = await prepareRootVolume(context, sandbox, container, image);
  const { instance, engineDevices } = await planInstance(context, sandbox, container, { image, cloudInitId });
  if (container.layers && !engineDevices) {
    const rawLxc = instance.config['raw.lxc'];
    const due = { rawLxc, dueInstance: instance, instanceSettings: plannedSettings(instance) };
    return context.containers.update(id, { state: 'created', volumeLayers, ...due });
  }
  await ensureInstance(context, container, instance);
  const made = await context.instances.get(container);

  let { idMap } = container;
  if (isUnprivilegedSystem(container)) {
    idMap = parseEngineIdMap(made.config[NEXT_ID_MAP_KEY] ?? '[]');
    if (resolveNamespaces(context.containers, sandbox, container).user !== undefined)
      writeIdMap(getReadyPause(sandbox), idMap);
  }
  const instanceSettings = plannedSettings(made);
  return context.containers.update(id, { state: 'created', volumeLayers, idMap, engineDevices, instanceSettings });
}

async function leaseVolumeImages(context: Context, { id, config }: ContainerRecord): Promise<VolumeLayers> {
  const layers: Record<number, readonly string[]> = {};
  for (const [index, { source }] of (config.mounts ?? []).entries()) {
    if (typeof source === 'string') continue;
    const image = await context.images.lease(volumeLeaseId(id, index), source.image);
    if (image.kind !== 'oci')
      throw new LxpodError('unsupported', `the system image ${source.image} cannot be a volume`);
    layers[index] = image.layers;
  }
  return layers;
}
