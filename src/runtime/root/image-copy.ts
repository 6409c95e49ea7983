// Copies a system image's files out of the engine. The engine renders an image's templates, which carry cloud-init's
// data, only when an instance starts, and mounts a ZFS or LVM volume only while one runs. So an instance is started for
// the copy. It runs nothing of the image: its first process is lxpod's native program, which only sleeps.
import { together } from '../../host/together.ts';
import { runProgram } from '../../host/program.ts';
import type { SystemImage } from '../../image/types.ts';
import type { Context } from '../context.ts';
import type { Settings } from '../instance/instances.ts';
import { idleLxc } from '../instance/lxc-config.ts';
import type { ContainerRecord } from '../records.ts';

export interface ImageCopy {
  readonly image: SystemImage;
  /** What the templates may read. */
  readonly settings: Settings;
  readonly folder: string;
}

/** The instance has the container's name and mark, so after a crash it goes with the unfinished container. */
export async function copyImage(context: Context, container: ContainerRecord, copy: ImageCopy): Promise<void> {
  const { instances, spawner } = context;
  const [engine, pool] = await together(instances.installation(), instances.pool());
  const instance = {
    name: container.instance,
    source: { type: 'image', fingerprint: copy.image.fingerprint },
    profiles: [],
    // With no user namespace, the files keep the owners that they have in the image.
    config: {
      ...copy.settings,
      'security.privileged': 'true',
      'boot.autostart': 'false',
      'raw.lxc': idleLxc({ engine, nativeProgram: spawner.program }),
    },
    devices: { root: { type: 'disk', path: '/', pool } },
  };
  try {
    await instances.create(container.id, instance, { unpacks: true });
    await instances.start(container);
    const { pid } = await instances.state(container);
    await runProgram('cp', ['--archive', '--one-file-system', `/proc/${pid}/root/.`, copy.folder]);
  } finally {
    await instances.remove(container);
  }
}
