import { randomBytes } from 'node:crypto';
import { LxpodError } from '../../base/errors.ts';
import type { ContainerConfig } from '../config.ts';
import type { Context } from '../context.ts';
import { parseEngineMap } from '../id-map.ts';
import type { ContainerRecord, SandboxRecord } from '../records.ts';
import { prepareRootVolume } from '../root/image-copy.ts';
import { provideInstance, refuseSharedInstance, supersedeUnstarted } from '../root/keep.ts';
import { findRootSource, type RootSource } from '../root/origin.ts';
import { mapUsers, readyHolder } from '../sandbox/holder.ts';
import { draftContainer } from './draft.ts';
import { planInstance } from './instance.ts';
import { isUnprivilegedSystem, joinsOf } from './namespaces.ts';
import { discardContainer, removeUnfinishedContainer, volumeLease } from './remove.ts';

export async function createContainer(
  context: Context,
  sandboxId: string,
  config: ContainerConfig,
): Promise<ContainerRecord> {
  const id = randomBytes(32).toString('hex');
  const source = await findRootSource(context, context.sandboxes.get(sandboxId), config);
  const draft = await draftContainer(context, context.sandboxes.get(sandboxId), { id, config, source });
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
  await provideInstance(context, container, instance);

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
