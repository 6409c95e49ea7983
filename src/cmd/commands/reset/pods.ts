// Removes Pods by their records, and finds what they have in the kernel.
import { readFile, writeFile } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { ignoring } from '../../../base/errors.ts';
import { listMatching, RUNTIME_ID } from '../../../base/host/own-files.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { CgroupTree } from '../../../runtime/cgroups/tree.ts';
import { localNetwork } from '../../../runtime/service/local-network.ts';
import type { Engine } from '../../../runtime/engine/engine.ts';
import { openImages } from '../../../runtime/image/open.ts';
import { openRuntime } from '../../../runtime/service/open.ts';
import { listScopes } from '../../../runtime/store/scopes.ts';
import { Store } from '../../../runtime/store/store.ts';
import { removeScope } from '../run/sweep.ts';

const APPARMOR = '/sys/kernel/security/apparmor';

/** The IDs of all sandboxes that have a directory, and of those whose record can't be read. */
export async function sandboxIds(paths: Paths): Promise<{ all: string[]; damaged: string[] }> {
  const found = { all: [] as string[], damaged: [] as string[] };
  for (const scope of await listScopes(paths)) {
    const directory = join(paths.state, 'runtime', scope, 'sandboxes');
    const ids = await listMatching(directory, RUNTIME_ID);
    found.all.push(...ids);
    found.damaged.push(...(await new Store('sandbox', directory).load().catch(() => ids)));
  }
  return found;
}

/** The cgroups of all Pods on the host. Under systemd each is a scope unit, which disappears once it is empty. */
export async function podCgroups(): Promise<string[]> {
  return (await new CgroupTree().list()).filter((path) => /^lxpod-[0-9a-f]{16}(\.scope)?$/.test(posix.basename(path)));
}

/** Stops a scope's containers gracefully, and removes the Pods that have records. */
export async function removePods(
  scope: string,
  { paths, engine, graceSeconds }: { paths: Paths; engine: Engine; graceSeconds: number },
): Promise<void> {
  // Warnings are dropped, because the rest of the reset removes whatever is left.
  const onWarning = (): void => {};
  // Any network can detach a Pod, because the Pod's record holds the configuration.
  const [images, network] = [openImages({ paths, engine }), localNetwork(paths, { onWarning })];
  const runtime = await openRuntime({ scope, paths, engine, images, network, onWarning });
  await Promise.allSettled(runtime.listContainers().map(({ id }) => runtime.stopContainer(id, graceSeconds)));
  await removeScope({ runtime, paths, scope });
}

export async function unloadAppArmorProfiles(): Promise<void> {
  const loaded = (await readFile(`${APPARMOR}/profiles`, 'utf8').catch(ignoring('ENOENT', 'EACCES'))) ?? '';
  for (const name of loaded.match(/^(lxc-)?lxpod-default(?= )/gm) ?? []) await writeFile(`${APPARMOR}/.remove`, name);
}
