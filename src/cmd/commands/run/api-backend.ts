import { listVolumeSnapshots } from '../../../addons/backup/snapshot-pvc.ts';
import { waitUntil } from '../../../base/concurrency.ts';
import { hasCode, ignoring, LxpodError } from '../../../base/errors.ts';
import type { Paths } from '../../../base/host/paths.ts';
import type { Client } from '../../../client/client.ts';
import type { StoredPvc } from '../../../controllers/volume/context.ts';
import { formatLabelSelector, getPodSelector } from '../../../kube/machinery/selector.ts';
import type { CheckedObject } from '../../../kube/manifest/check.ts';
import type { Diagnostic } from '../../../kube/manifest/diagnostic.ts';
import { REPLICA_SETS } from '../../../kube/types/apps.ts';
import { DEFAULT_SERVICE_ACCOUNT, NAMESPACES, PODS } from '../../../kube/types/core.ts';
import { RUN_ANNOTATION } from '../../../kube/types/lxpod.ts';
import { controllerOf, type KubeObject, LAST_APPLIED_ANNOTATION, type Stored } from '../../../kube/types/meta.ts';
import { listPodDirectories, LOCAL_SCOPE } from '../../../node/kubelet/host/pod-files.ts';
import { connectToSnapshotService } from '../../../runtime/service/snapshots.ts';
import { warnOfBlockedDns } from '../../cli/diagnosis/dns.ts';
import { getOutage } from '../../cli/diagnosis/pod.ts';
import { qualifiedName } from '../../cli/printers/printers.ts';
import { withClient } from '../../cli/resource/connect.ts';
import { Cleanup, creationRank } from './api-cleanup.ts';
import { LogCopier } from './api-logs.ts';
import { WorkloadTracker } from './api-tracker.ts';
import { type Backend, namespaceOf, refuse, type RunContext, type RunResult, runsPods } from './backend.ts';
import type { Output } from './output.ts';
import { lockNewRun } from './sweep.ts';
/** How long to wait for the daemon to remove deleted Pods from the host. After this, it goes on trying by itself. */
const POD_REMOVAL_TIMEOUT_MS = 30_000;

/**
 * Runs objects through the daemon's API: it creates them, follows their Pods, and deletes them at the end. Each object
 * is annotated with the run's ID, so that only the run's own are ever deleted.
 */
export class ApiBackend implements Backend {
  readonly #context: RunContext;
  readonly #stopping = new AbortController();
  /** Set while the run may have objects in the API. */
  #cleanup: Cleanup | undefined;

  constructor(context: RunContext) {
    this.#context = context;
  }

  check(): Promise<Diagnostic[]> {
    return withClient(async (client) => {
      const reason = await getOutage(client);
      if (reason) {
        throw new LxpodError('unavailable', `the daemon can't run Pods: ${reason}`, { hint: 'Run `lxpod doctor`.' });
      }
      const diagnostics = await warnOfBlockedDns(client, this.#context.objects);
      for (const each of this.#context.objects) diagnostics.push(...(await findConflicts(client, each)));
      return diagnostics;
    });
  }

  run(): Promise<RunResult> {
    const { paths, output } = this.#context;
    return withClient(async (client) => {
      const lock = await lockNewRun(paths);
      const cleanup = (this.#cleanup = createCleanup(client, this.#context, lock.id));
      const logs = new LogCopier(client, output);
      const tracker = new WorkloadTracker(client, logs);
      try {
        return await this.#follow(tracker, await this.#createObjects(client, lock.id));
      } finally {
        const pods = tracker.pods();
        // The tracker stays open meanwhile, to copy what the Pods write as they stop.
        await lock.release(() => removeObjects(cleanup, output)).finally(() => tracker.close());
        this.#cleanup = undefined;
        await logs.close();
        await waitForPodRemoval(client, paths, pods);
      }
    });
  }

  stop(): void {
    this.#stopping.abort();
  }

  kill(): void {
    this.#cleanup?.killPods().catch(this.#context.output.note);
  }

  async #createObjects(client: Client, runId: string): Promise<Stored[]> {
    const created: Stored[] = [];
    for (const each of this.#context.objects.toSorted((a, b) => creationRank(a.object) - creationRank(b.object))) {
      if (this.#stopping.signal.aborted) break;
      const resource = client.resource<KubeObject>(each.resource, namespaceOf(each));
      const wanted = withRunId(each.object, runId);
      const object = await resource.create(wanted).catch((error: unknown) => {
        if (hasCode(error, 'exists') && wanted.kind === 'Namespace') return undefined;
        // `check` found no conflict, so this account came with a Namespace that the run has just created.
        if (hasCode(error, 'exists') && isDefaultServiceAccount(wanted)) return resource.update(wanted);
        throw error;
      });
      if (object) created.push(object as Stored);
    }
    return created;
  }

  /** Waits until the created objects have finished, or the run is stopped. */
  async #follow(tracker: WorkloadTracker, created: readonly Stored[]): Promise<RunResult> {
    const { signal } = this.#stopping;
    if (signal.aborted) return { code: 0, wasCutShort: true };
    const stopped = new Promise<undefined>((resolve) => signal.addEventListener('abort', () => resolve(undefined)));
    await tracker.start(created);
    const result = await Promise.race([tracker.finished, stopped]);
    if (!result) return { code: 0, wasCutShort: tracker.canFinish };
    await Promise.race([tracker.drainFinishedPods(), stopped]);
    if (result.error) this.#context.output.note(result.error);
    return { code: result.code, wasCutShort: false };
  }
}

/** Deletes the objects that a killed run has left. */
export function removeRunObjects(context: RunContext, runId: string): Promise<void> {
  return withClient((client) => removeObjects(createCleanup(client, context, runId), context.output));
}

/** Refuses an object that would replace or adopt an existing one. A Namespace that exists is simply used. */
async function findConflicts(client: Client, checked: CheckedObject): Promise<Diagnostic[]> {
  const { object, resource: type } = checked;
  if (object.kind === 'Namespace') return warnOfMissingLabels(client, checked);
  const conflicts: Diagnostic[] = [];
  const [namespace, name] = [namespaceOf(checked), object.metadata?.name];
  if (name && (await client.resource(type, namespace).get(name).catch(ignoring('not-found')))) {
    const hint = 'A run removes its objects, so it takes over none. Delete it, or use `lxpod apply`.';
    conflicts.push(refuse(checked, ['metadata', 'name'], `${qualifiedName(object)} exists already`, hint));
  }
  const labelSelector = runsPods(object) && formatLabelSelector(getPodSelector(object));
  if (!labelSelector) return conflicts;
  const adoptable = client.resource<KubeObject>(object.kind === 'Deployment' ? REPLICA_SETS : PODS, namespace);
  const orphan = (await adoptable.list({ labelSelector })).items.find((each) => !controllerOf(each));
  if (orphan) {
    const message = `it would adopt ${qualifiedName(orphan)}, which exists already`;
    conflicts.push(refuse(checked, ['spec', 'selector'], message));
  }
  return conflicts;
}

/** NetworkPolicies select a Namespace by its labels, and a run changes no Namespace that exists. */
async function warnOfMissingLabels(client: Client, checked: CheckedObject): Promise<Diagnostic[]> {
  const { name, labels = {} } = checked.object.metadata ?? {};
  const live = name && (await client.resource(NAMESPACES).get(name).catch(ignoring('not-found')));
  const missing = Object.entries(labels).filter(([key, value]) => live && live.metadata?.labels?.[key] !== value);
  return missing.map(([key, value]) => {
    const message = `namespace/${name} exists already, so it doesn't get this label`;
    const hint = `To set it, run \`lxpod label --overwrite namespace ${name} ${key}=${value}\`.`;
    return { ...refuse(checked, ['metadata', 'labels', key], message, hint), severity: 'warning' };
  });
}

/** Only the object's own metadata changes, so that `lxpod apply` of the same file can take it over with no restart. */
function withRunId(object: KubeObject, runId: string): KubeObject {
  const { [LAST_APPLIED_ANNOTATION]: _lastApplied, ...annotations } = object.metadata?.annotations ?? {};
  const metadata = {
    ...object.metadata,
    resourceVersion: undefined,
    managedFields: undefined,
    annotations: { ...annotations, [RUN_ANNOTATION]: runId },
  };
  return { ...object, metadata };
}

function isDefaultServiceAccount({ kind, metadata }: KubeObject): boolean {
  return kind === 'ServiceAccount' && metadata?.name === DEFAULT_SERVICE_ACCOUNT;
}

function createCleanup(client: Client, { paths }: RunContext, runId: string): Cleanup {
  return new Cleanup(client, runId, {
    waitForPodRemoval: (pods) => waitForPodRemoval(client, paths, pods),
    async hasSnapshot(pvc) {
      const runtime = await connectToSnapshotService(paths, LOCAL_SCOPE);
      return (await listVolumeSnapshots({ client, runtime }, pvc as StoredPvc)).length > 0;
    },
  });
}

async function removeObjects(cleanup: Cleanup, output: Output): Promise<void> {
  for (const line of await cleanup.run()) output.note(line);
}

/** A finished Pod leaves the API before the daemon has removed its files, so this waits for those of the deleted `pods`. */
async function waitForPodRemoval(client: Client, paths: Paths, pods: readonly Stored[]): Promise<void> {
  const deleted = new Set(pods.map(({ metadata }) => metadata.uid));
  for (const { metadata } of (await client.resource(PODS).list()).items) deleted.delete(metadata?.uid ?? '');
  const areRemoved = async (): Promise<boolean> =>
    !(await listPodDirectories(paths, LOCAL_SCOPE)).some((uid) => deleted.has(uid));
  await waitUntil(areRemoved, POD_REMOVAL_TIMEOUT_MS);
}
