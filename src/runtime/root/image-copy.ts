// Copies a system image's files out of the engine. The engine renders an image's templates, which carry cloud-init's
// data, only when an instance starts, and mounts a ZFS or LVM volume only while one runs. So an instance is started for
// the copy. It runs nothing of the image: its first process is lxpod's native program, which only sleeps.
import { join } from 'node:path';
import { runProgram } from '../../base/host/program.ts';
import { settleAll } from '../../base/host/together.ts';
import { templateSettings } from '../container/instance.ts';
import { containerPaths } from '../container/places.ts';
import type { Context } from '../context.ts';
import type { Image, SystemImage } from '../image/types.ts';
import type { Settings } from '../instance/instances.ts';
import { idleLxc } from '../instance/lxc-config.ts';
import type { ContainerRecord, SandboxRecord } from '../records.ts';
import { initializeVolume, findRootMount } from './volume.ts';

interface CopyOptions {
  readonly image: SystemImage;
  /** What the templates may read. */
  readonly settings: Settings;
  readonly directory: string;
}

/** Fills the container's volume at `/`, if it has an empty one. Returns the ID that cloud-init knows the volume by. */
export async function prepareRootVolume(
  context: Context,
  sandbox: SandboxRecord,
  container: ContainerRecord,
  image: Image,
): Promise<string | undefined> {
  const { id, config } = container;
  const mount = findRootMount(config);
  if (!mount || image.kind !== 'system') return undefined;
  return initializeVolume(context, {
    mount,
    staging: join(containerPaths(context, id).staging, 'volume'),
    origin: { image: config.imageName ?? config.image, imageId: image.id },
    copyImage: async (directory) =>
      copyImage(context, container, {
        image,
        directory,
        settings: await templateSettings(context, sandbox, container),
      }),
  });
}

/** The instance has the container's name and mark, so after a crash it goes with the unfinished container. */
async function copyImage(context: Context, container: ContainerRecord, copy: CopyOptions): Promise<void> {
  const { instances, spawner } = context;
  const [engine, pool] = await settleAll(instances.installation(), instances.pool());
  const instance = {
    name: container.instance,
    source: { type: 'image', fingerprint: copy.image.fingerprint },
    profiles: [],
    // With no user namespace, the files keep the owners that they have in the image.
    config: {
      ...copy.settings,
      'security.privileged': 'true',
      'boot.autostart': 'false',
      'raw.lxc': idleLxc({ engine, helperPath: spawner.helperPath }),
    },
    devices: { root: { type: 'disk', path: '/', pool } },
  };
  try {
    await instances.create(container.id, instance, { unpacks: true });
    await instances.start(container);
    const { pid } = await instances.state(container);
    await runProgram('cp', ['--archive', '--one-file-system', `/proc/${pid}/root/.`, copy.directory]);
  } finally {
    await instances.remove(container);
  }
}
