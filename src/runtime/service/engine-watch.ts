// Keeps the instances as their Pods say. The engine has no way to refuse its `config`, `rename` or `snapshot` commands,
// so this controller undoes what would be ineffective or harmful, and says so. It follows the engine's events, and looks
// at every instance whenever it connects.
import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { hasCode, LxpodError } from '../../base/errors.ts';
import { isAlive } from '../../base/host/process.ts';
import { setContainerLimits } from '../cgroups/limits.ts';
import { listLocalInstances } from '../engine/cluster.ts';
import { ensureRootDirectory } from '../engine/empty-image.ts';
import { waitForOperations } from '../engine/engine.ts';
import { followInstanceEvents, type InstanceEvent } from '../engine/events.ts';
import {
  findInstance,
  getRootDisk,
  type Instance,
  instanceSuffix,
  instanceUrl,
  withInstanceLock,
} from '../engine/instance-api.ts';
import { desiredSettings, type InstanceSettings, listChanges, plannedSettings } from '../engine/instance-settings.ts';
import { isKept, undoRename, unprotect, wasKeptAs } from '../engine/kept-instance.ts';
import { CONTAINER_ID_KEY, KEPT_KEY, OVERLAY_KEY, ROOT_COPY_KEY } from '../engine/keys.ts';
import { withPermitHook } from '../engine/lxc-config.ts';
import { findOverlayRoot } from '../engine/overlay-root.ts';
import { filterOwn } from '../storage/ownership.ts';
import { isAlwaysMounted } from '../storage/pools.ts';
import { containerPaths } from '../store/container-paths.ts';
import { type ContainerRecord, getRootKind } from '../store/records.ts';
import { listScopes, scopeStores } from '../store/scopes.ts';
import type { Context } from './context.ts';
import { notify, reportUndoneSettings } from './engine-notices.ts';
import { syncPauses } from './engine-pause.ts';

const RECONNECT_MS = 3000;

/** Runs until the runtime closes. */
export async function watchEngine(context: Context): Promise<void> {
  const { engine, closing } = context;
  const queue = pLimit(2);
  const enqueue = (work: () => Promise<void>): void => {
    queue(() => (closing.aborted ? undefined : work())).catch((error: unknown) => {
      // The instance may be deleted at any moment, and an engine that comes back is looked at again.
      if (!closing.aborted && !hasCode(error, 'not-found', 'unavailable')) context.onWarning(error);
    });
  };
  const reconcileAll = async (): Promise<void> => {
    for (const instance of await listLocalInstances(engine)) enqueue(() => reconcile(context, instance));
  };
  const onEvent = (event: InstanceEvent): void => {
    if (/-(paused|resumed)$/.test(event.action)) syncPauses(context);
    else if (/^instance-(snapshot|backup)-created$/.test(event.action)) enqueue(() => checkSavedRoot(context, event));
    else if (/^instance-(updated|restored|renamed)$/.test(event.action)) enqueue(() => reconcileAfter(context, event));
  };
  while (!closing.aborted) {
    await followInstanceEvents(engine, { onOpen: () => enqueue(reconcileAll), onEvent }, closing);
    await sleep(RECONNECT_MS, undefined, { signal: closing, ref: false }).catch(() => {});
  }
}

/** A rename that no event tells of is undone when the root is next looked for. */
async function reconcileAfter(context: Context, { instance: name, oldName }: InstanceEvent): Promise<void> {
  const instance = await findInstance(context.engine, name);
  if (!instance) return;
  if (!oldName || !wasKeptAs(instance, oldName)) return reconcile(context, instance);
  if (!(await isOwn(context, instance))) return;
  await undoRename(context.engine, name, oldName);
  const message = `the instance ${name} is ${oldName} again, because a kept root is found by its name`;
  context.onWarning(new LxpodError('wrong-state', message));
}

async function reconcile(context: Context, instance: Instance): Promise<void> {
  const container = findContainer(context, instance.name);
  const isKeptRoot = isKept(instance) || container?.keptInstance;
  // A kept instance that is stopped is about to be released, reused or deleted, perhaps by another process.
  const isInUse = container?.state === 'running' && instance.status !== 'Stopped';
  if (container && (isKeptRoot ? isInUse : container.processes)) return restoreSettings(context, container, instance);

  if (!container && instance.config[OVERLAY_KEY]) await handOverOverlay(context, instance);
  if (isKeptRoot && (await isOwn(context, instance)))
    await context.instances.releaseIfUnused(instance.name, (id) => isRecorded(context, id));
}

async function isOwn({ engine }: Context, instance: Instance): Promise<boolean> {
  return (await filterOwn(engine, [instance])).length > 0;
}

/** Returns the container that has the instance, or else one that has had it. */
function findContainer({ containers }: Context, instance: string): ContainerRecord | undefined {
  const own = containers.list().filter((container) => container.instance === instance);
  return own.find(({ state }) => state !== 'exited') ?? own[0];
}

async function isRecorded({ paths }: Context, id: string): Promise<boolean> {
  return (await listScopes(paths)).some((scope) => existsSync(scopeStores(paths, scope).containers.directoryOf(id)));
}

async function restoreSettings(context: Context, container: ContainerRecord, instance: Instance): Promise<void> {
  const planned = container.instanceSettings;
  // Most instances are as planned, and need no further request.
  if (planned && !container.keptInstance && isAsPlanned(container, planned, instance)) return;
  await context.containers.withRecordIfExists(container.id, async (current) => {
    if (current.state !== container.state || current.rebooting) return;
    const settings = current.instanceSettings ?? (await adoptSettings(context, current, instance));
    const changes = await context.instances.restoreSettings(current, settings);
    if (changes.length === 0 || !planned) return;
    // The engine lifts the cgroup's limit when its key is unset.
    if (current.state === 'running' && isAlive(current.processes?.init))
      await setContainerLimits(context.cgroups, current.cgroups, current.config.resources ?? {});
    reportUndoneSettings(context, current, changes);
  });
}

function isAsPlanned({ id }: ContainerRecord, planned: InstanceSettings, instance: Instance): boolean {
  const config = { ...planned.config, [CONTAINER_ID_KEY]: id };
  return listChanges(instance, desiredSettings(instance, { ...planned, config })).length === 0;
}

/** Version 0.2.0 stored no settings, and let anyone start an instance. What its instance has now counts as planned. */
async function adoptSettings(context: Context, { id }: ContainerRecord, instance: Instance): Promise<InstanceSettings> {
  const engine = await context.instances.installation();
  const [, { pool = '' }] = getRootDisk(instance);
  if (await isAlwaysMounted(context.engine, pool)) await ensureRootDirectory(engine, instance.name, pool);
  const spec = { name: instance.name, engine, permit: containerPaths(context, id).startPermit };
  const config = { ...instance.config, 'raw.lxc': withPermitHook(instance.config['raw.lxc'] ?? '', spec) };
  const instanceSettings = plannedSettings({ ...instance, config });
  await context.containers.update(id, { instanceSettings });
  return instanceSettings;
}

/** Makes an overlay root a plain one that its user can delete, if the instance is a copy or has been renamed. */
async function handOverOverlay({ engine }: Context, { name, status, config }: Instance): Promise<void> {
  const id = config[CONTAINER_ID_KEY];
  if (
    !id ||
    name.endsWith(`-${instanceSuffix(id)}`) ||
    config[KEPT_KEY] ||
    config[ROOT_COPY_KEY] ||
    status !== 'Stopped'
  )
    return;
  await waitForOperations(engine, instanceUrl(name));
  await withInstanceLock(name, async () => {
    await (await findOverlayRoot(engine, name))?.flatten();
    await unprotect(engine, name);
  });
}

/** A snapshot or an export of an instance has no files unless the root is the instance's own. */
async function checkSavedRoot(context: Context, { instance, snapshot }: InstanceEvent): Promise<void> {
  const container = findContainer(context, instance);
  const kind = container && getRootKind(container);
  if (!container || kind === 'kept') return;
  if (kind === 'instance') {
    const advice = 'To keep it, annotate the Pod with lxpod.io/keep-root.';
    if (snapshot) notify(context, container, `The snapshot ${snapshot} goes with the container. ${advice}`);
    return;
  }
  const reason = `the container's files are not in the instance ${instance}`;
  if (!snapshot) return notify(context, container, `The export is empty, because ${reason}. Use \`lxpod backup\`.`);
  await waitForOperations(context.engine, instanceUrl(instance), context.closing);
  const url = `${instanceUrl(instance)}/snapshots/${encodeURIComponent(snapshot)}`;
  await withInstanceLock(instance, () => context.engine.callAndWait('DELETE', url));
  notify(context, container, `The empty snapshot ${snapshot} is deleted, because ${reason}. Use \`lxpod snapshot\`.`);
}
