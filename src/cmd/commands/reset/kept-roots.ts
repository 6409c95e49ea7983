// Roots that live in a container's own instance and are data all the same: those of Pods with `lxpod.io/keep-root`.
import { join } from 'node:path';
import type { Paths } from '../../../base/host/paths.ts';
import { KEEP_ROOT_ANNOTATION } from '../../../kube/types/lxpod.ts';
import { PodFiles, readPodRecord } from '../../../node/kubelet/host/pod-files.ts';
import type { Engine } from '../../../runtime/engine/engine.ts';
import type { Instance } from '../../../runtime/engine/instances.ts';
import { forceStop, instanceUrl, KEPT_KEY } from '../../../runtime/engine/kept-instance.ts';
import { rootCopySettings } from '../../../runtime/storage/root-copies.ts';
import { type ContainerRecord, getRootKind, type SandboxRecord } from '../../../runtime/store/records.ts';
import { listScopes } from '../../../runtime/store/scopes.ts';
import { Store } from '../../../runtime/store/store.ts';

/** On an instance that a reset has left behind, whose root it was. */
export const LEFT_KEY = 'user.lxpod.left';

/**
 * The IDs of the containers whose records show that their root is no data: the Pod keeps none, or a later run of the
 * container has it. Any other system container's root counts as kept, so a damaged record loses nothing.
 */
export async function disposableContainers(paths: Paths): Promise<Set<string>> {
  const disposable = new Set<string>();
  for (const scope of await listScopes(paths)) {
    const sandboxes = new Store<SandboxRecord>('sandbox', join(paths.state, 'runtime', scope, 'sandboxes'));
    const containers = new Store<ContainerRecord>('container', join(paths.state, 'runtime', scope, 'containers'));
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

/** Takes the container's and the Pod's marks off the instance, so that the removal of its Pod passes it over. */
export async function releaseInstance(engine: Engine, name: string, owner: string): Promise<void> {
  const config = { 'user.lxpod.id': '', [KEPT_KEY]: '', [LEFT_KEY]: owner, ...rootCopySettings(name) };
  await engine.callAndWait('PATCH', instanceUrl(name), { body: { config } });
}

/** Leaves a released instance stopped, and without the settings that tie it to its Pod, so that the engine can start it. */
export async function detachInstance(engine: Engine, name: string): Promise<void> {
  const path = instanceUrl(name);
  const { status, config } = await engine.call<Instance>('GET', path);
  if (status !== 'Stopped') await forceStop(engine, name);
  if (config['raw.lxc']) await engine.callAndWait('PATCH', path, { body: { config: { 'raw.lxc': '' } } });
}
