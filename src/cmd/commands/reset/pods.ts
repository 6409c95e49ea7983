import { join, posix } from 'node:path';
import { listMatching, RUNTIME_ID } from '../../../base/host/own-files.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { CgroupTree } from '../../../runtime/cgroups/tree.ts';
import { localNetwork } from '../../../runtime/cni/networks.ts';
import type { Engine } from '../../../runtime/engine/engine.ts';
import { openImages } from '../../../runtime/image/open.ts';
import { openRuntime } from '../../../runtime/service/open.ts';
import { listScopes } from '../../../runtime/store/scopes.ts';
import { Store } from '../../../runtime/store/store.ts';
import { removeScope } from '../run/sweep.ts';

/** The IDs of the sandboxes that have a folder, and of those among them whose record can't be read. */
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

/** The cgroups of all Pods on the machine. Under systemd each is a scope, which goes once it is empty. */
export async function podCgroups(): Promise<string[]> {
  return (await new CgroupTree().list()).filter((path) => /^lxpod-[0-9a-f]{16}(\.scope)?$/.test(posix.basename(path)));
}

/** Stops a scope's containers in good order, and removes its Pods as far as their records lead. */
export async function removePods(
  scope: string,
  { paths, engine, graceSeconds }: { paths: Paths; engine: Engine; graceSeconds: number },
): Promise<void> {
  // Any network can detach a Pod, as its record holds the configuration. What goes wrong here, the sweep makes good.
  const options = {
    scope,
    paths,
    engine,
    images: openImages({ paths, engine }),
    network: localNetwork(paths),
    onWarning() {},
  };
  const runtime = await openRuntime(options);
  await Promise.allSettled(runtime.listContainers().map(({ id }) => runtime.stopContainer(id, graceSeconds)));
  await removeScope({ runtime, paths, scope });
}
