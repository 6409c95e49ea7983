import { randomBytes } from 'node:crypto';
import { LxpodError } from '../../base/errors.ts';
import type { ContainerConfig } from '../config.ts';
import type { Context } from '../context.ts';
import { parseEngineIdMap } from '../id-map.ts';
import type { ContainerRecord, SandboxRecord } from '../records.ts';
import { prepareRootVolume } from '../root/image-copy.ts';
import { createOrReuseInstance, checkInstanceNotInUse, failSupersededContainers } from '../root/keep.ts';
import { findRootSource, type RootSource } from '../root/origin.ts';
import { writeIdMap, getReadyPause } from '../sandbox/holder.ts';
import { buildRecord } from './draft.ts';
import { planInstance } from './instance.ts';
import { isUnprivilegedSystem, resolveNamespaces } from './namespaces.ts';
import { destroyContainer, removeUnfinishedContainer, volumeLeaseId } from './remove.ts';

export async function createContainer(
  context: Context,
  sandboxId: string,
  config: ContainerConfig,
): Promise<ContainerRecord> {
  const id = randomBytes(32).toString('hex');
  const source = await findRootSource(context, context.sandboxes.get(sandboxId), config);
  const record = await buildRecord(context, context.sandboxes.get(sandboxId), { id, config, source });
  const duplicate = findDuplicate(context, record);
  if (duplicate?.state === 'creating') await removeUnfinishedContainer(context, duplicate.id);
  if (record.keptInstance) await failSupersededContainers(context, record);

  return context.containers.withLock(id, async () => {
    // With no wait between this look and `add`, a sandbox that is being stopped either refuses us or knows of us.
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
      throw error;
    }
  });
}

function findDuplicate(
  context: Context,
  { sandboxId, config: { name, attempt = 0 } }: ContainerRecord,
): ContainerRecord | undefined {
  return context.containers
    .list()
    .find(
      (other) => other.sandboxId === sandboxId && other.config.name === name && (other.config.attempt ?? 0) === attempt,
    );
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
    return context.containers.update(id, { state: 'created', volumeLayers, rawLxc, dueInstance: instance });
  }
  await createOrReuseInstance(context, container, instance);

  let { idMap } = container;
  if (isUnprivilegedSystem(container)) {
    idMap = parseEngineIdMap((await context.instances.get(container)).config['volatile.idmap.next'] ?? '[]');
    if (resolveNamespaces(context, sandbox, container).user !== undefined) writeIdMap(getReadyPause(sandbox), idMap);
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
    const image = await context.images.lease(volumeLeaseId(id, index), source.image);
    if (image.kind !== 'oci')
      throw new LxpodError('unsupported', `the system image ${source.image} cannot be a volume`);
    layers[index] = image.layers;
  }
  return layers;
}
