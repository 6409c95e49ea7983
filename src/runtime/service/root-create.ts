// Creates the instance of a system container that gets a fresh root. On a `dir` pool, that root is an overlay if it can be.
import { existsSync } from 'node:fs';
import { KeyedMutex } from '../../base/concurrency.ts';
import { LxpodError } from '../../base/errors.ts';
import { KEEP_ROOT_ANNOTATION } from '../../kube/types/lxpod.ts';
import { readSwitch } from '../../kube/validation/annotations.ts';
import { viaEngineNamespace } from '../engine/installation.ts';
import { type Devices, getRootDisk, type NewInstance, type Settings } from '../engine/instance-api.ts';
import { OVERLAY_KEY } from '../engine/keys.ts';
import { findOverlayRoot, type OverlayRoot } from '../engine/overlay-root.ts';
import { isTrue } from '../engine/project.ts';
import { pruneUnpackedImages, unpackedImagePath } from '../engine/unpacked-images.ts';
import { getEngineImage } from '../image/system-images.ts';
import { findPool } from '../storage/pools.ts';
import { type ContainerRecord, isUnprivilegedSystem } from '../store/records.ts';
import type { Context } from './context.ts';

/** Containers that want an image at once wait for the first to unpack it. */
const unpacking = new KeyedMutex();

export async function createWithRoot(context: Context, container: ContainerRecord, plan: NewInstance): Promise<void> {
  const { engine, instances } = context;
  const { fingerprint } = plan.source;
  const pool = fingerprint && (await findPoolForOverlay(context, container, plan));
  if (!fingerprint || !pool) return instances.create(container.id, plan, { unpacks: true });

  const create = async (instance: NewInstance): Promise<OverlayRoot> => {
    const config = { ...instance.config, [OVERLAY_KEY]: fingerprint };
    await instances.create(container.id, { ...instance, config }, { unpacks: instance.source.type === 'image' });
    const root = await findOverlayRoot(engine, instance.name, () => instances.installation());
    if (!root) throw new LxpodError('failed', `the instance ${instance.name} was deleted as soon as it was made`);
    return root;
  };
  const installation = await instances.installation();
  const image = await viaEngineNamespace(installation, unpackedImagePath(installation, pool, fingerprint));
  const first = await unpacking.run(image, async () => {
    if (existsSync(image)) return undefined;
    // An alias that has moved to this image has probably left an older one behind.
    await pruneUnpackedImages(engine, installation);
    const root = await create(plan);
    await root.saveAsImage();
    return root;
  });
  await (first ?? (await create(await withoutUnpacking(context, plan, fingerprint)))).create();
}

/**
 * Returns the root's pool, if the root should be an overlay. One that is to be kept would have to be flattened, and the
 * overlays of a container engine inside can't lie on another.
 */
async function findPoolForOverlay(
  { engine, instances, sandboxes }: Context,
  container: ContainerRecord,
  plan: NewInstance,
): Promise<string | undefined> {
  const { annotations } = sandboxes.get(container.sandboxId).config;
  const isKept = container.config.keepsRootForPod || readSwitch(annotations?.[KEEP_ROOT_ANNOTATION]) === true;
  if (isKept || !isUnprivilegedSystem(container)) return undefined;

  const layers = [...(await instances.profiles(plan.profiles)), plan];
  const config = Object.assign({}, ...layers.map((each) => each.config)) as Settings;
  if (isTrue(config['security.nesting'])) return undefined;
  const devices = Object.assign({}, ...layers.map((each) => each.devices)) as Devices;
  const [, { pool = '' }] = getRootDisk({ expanded_devices: devices });
  return (await findPool(engine, pool))?.driver === 'dir' ? pool : undefined;
}

/** Returns the plan for an empty instance, with the settings that the engine would take from the image. */
async function withoutUnpacking({ engine }: Context, plan: NewInstance, fingerprint: string): Promise<NewInstance> {
  const image = await getEngineImage(engine, fingerprint);
  if (!image) throw new LxpodError('not-found', `the image ${fingerprint} is not on this machine`);
  const properties = Object.entries(image.properties ?? {}).map(([key, value]) => [`image.${key}`, value] as const);
  const config = { ...Object.fromEntries(properties), 'volatile.base_image': fingerprint, ...plan.config };
  return { ...plan, source: { type: 'none' }, architecture: image.architecture, config };
}
