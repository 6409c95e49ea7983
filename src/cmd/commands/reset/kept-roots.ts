// Roots that live in a container's own instance and are data all the same: those of Pods with `lxpod.io/keep-root`.
import type { Paths } from '../../../base/host/paths.ts';
import { KEEP_ROOT_ANNOTATION } from '../../../kube/types/lxpod.ts';
import { PodFiles, readPodRecord } from '../../../node/kubelet/host/pod-files.ts';
import type { Engine } from '../../../runtime/engine/engine.ts';
import { instanceUrl } from '../../../runtime/engine/instance-api.ts';
import { CONTAINER_ID_KEY, KEPT_KEY, LEFT_KEY } from '../../../runtime/engine/keys.ts';
import { rootCopySettings } from '../../../runtime/storage/root-copies.ts';
import { getRootKind } from '../../../runtime/store/records.ts';
import { listScopes, scopeStores } from '../../../runtime/store/scopes.ts';

/**
 * The IDs of the containers whose records show that their root is no data: the Pod keeps none, or a later run of the
 * container has it. Any other system container's root counts as kept, so a damaged record loses nothing.
 */
export async function disposableContainers(paths: Paths): Promise<Set<string>> {
  const disposable = new Set<string>();
  for (const scope of await listScopes(paths)) {
    const { sandboxes, containers } = scopeStores(paths, scope);
    await Promise.allSettled([sandboxes.load(), containers.load()]);
    const roots = new Set<string>();
    const latestFirst = containers.list().sort((a, b) => b.createdAt - a.createdAt);
    for (const container of latestFirst) {
      const { id, sandboxId, state, config } = container;
      const pod = sandboxes.find(sandboxId)?.config;
      if (!pod) continue;
      // The sandbox lacks an annotation that the Pod got later.
      const later = await readPodRecord(new PodFiles(paths, scope, pod.uid)).catch(() => undefined);
      const keepsRoot = [pod, later?.pod.metadata].some((each) => each?.annotations?.[KEEP_ROOT_ANNOTATION] === 'true');
      const key = `${pod.uid} ${config.name}`;
      if (keepsRoot && getRootKind(container) !== 'volume' && state !== 'creating' && !roots.has(key)) roots.add(key);
      else disposable.add(id);
    }
  }
  return disposable;
}

/** Turns a kept root into a root copy, so that removing its Pod leaves the instance alone. The container keeps running. */
export async function markLeftBehind(engine: Engine, name: string, owner: string): Promise<void> {
  const config = { [CONTAINER_ID_KEY]: '', [KEPT_KEY]: '', [LEFT_KEY]: owner, ...rootCopySettings(name) };
  await engine.callAndWait('PATCH', instanceUrl(name), { body: { config } });
}
