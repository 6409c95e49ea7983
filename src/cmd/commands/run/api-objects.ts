// The objects that a run has in the API. Each bears the run's ID, so that only its own are ever removed.
import { randomBytes } from 'node:crypto';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { listVolumeSnapshots } from '../../../addons/backup/snapshot-pvc.ts';
import { waitUntil } from '../../../base/concurrency.ts';
import { hasCode, ignoring } from '../../../base/errors.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { type Lock, tryLock, withLock } from '../../../base/state/lock.ts';
import type { StoredPvc } from '../../../controllers/volume/context.ts';
import { formatLabelSelector, getPodSelector } from '../../../kube/machinery/selector.ts';
import type { CheckedObject } from '../../../kube/manifest/check.ts';
import type { Diagnostic } from '../../../kube/manifest/diagnostic.ts';
import { REPLICA_SETS } from '../../../kube/types/apps.ts';
import { DEFAULT_SERVICE_ACCOUNT, PODS } from '../../../kube/types/core.ts';
import { RUN_ANNOTATION } from '../../../kube/types/lxpod.ts';
import { type KubeObject, LAST_APPLIED_ANNOTATION } from '../../../kube/types/meta.ts';
import { controllerOf, type Stored } from '../../../kube/types/object-meta.ts';
import { listPodDirectories, LOCAL_SCOPE } from '../../../node/kubelet/host/pod-files.ts';
import { connectToSnapshotService } from '../../../runtime/service/snapshots.ts';
import { printNotice } from '../../cli/messages.ts';
import { qualifiedName } from '../../cli/printers/printers.ts';
import type { Connection } from '../../cli/resource/connect.ts';
import { errorAt } from '../../cli/resource/manifests.ts';
import { Cleanup, rankOf, runsPods } from './api-cleanup.ts';
import { listRuns, runsDirectory } from './run-locks.ts';

/** After this, the daemon goes on trying by itself. */
const CLEARING_LIMIT_MS = 30_000;

const isDefaultAccount = ({ kind, metadata }: KubeObject): boolean =>
  kind === 'ServiceAccount' && metadata?.name === DEFAULT_SERVICE_ACCOUNT;

export class RunObjects {
  readonly #api: Connection;
  readonly #id: string;
  readonly #paths: Paths;
  readonly #lock: Lock;
  readonly #cleanup: Cleanup;

  /** Removes first what killed runs have left, which may have the names that this run needs. */
  static async begin(api: Connection, paths: Paths): Promise<RunObjects> {
    // The lock makes this run wait for another's sweep, and keeps a sweep from taking its new file.
    const objects = await withLock(join(paths.run, 'runs.lock'), {}, async () => {
      for (const id of await listRuns(paths)) await (await RunObjects.#take(api, paths, id))?.remove();
      return RunObjects.#take(api, paths, randomBytes(6).toString('hex'));
    });
    return objects ?? RunObjects.begin(api, paths);
  }

  static async #take(api: Connection, paths: Paths, id: string): Promise<RunObjects | undefined> {
    const lock = await tryLock(join(runsDirectory(paths), id));
    return lock && new RunObjects(api, { id, paths, lock });
  }

  private constructor(api: Connection, { id, paths, lock }: { id: string; paths: Paths; lock: Lock }) {
    this.#api = api;
    this.#id = id;
    this.#paths = paths;
    this.#lock = lock;
    this.#cleanup = new Cleanup(api.client, id, (claim) => this.#hasSnapshot(claim));
  }

  /** The objects that the files would replace or adopt. A Namespace that exists is simply used. */
  async clashes(inputs: readonly CheckedObject[]): Promise<Diagnostic[]> {
    const findings: Diagnostic[] = [];
    const seen = new Set<string>();
    for (const input of inputs) {
      const { object, manifest, resource: type } = input;
      const namespace = namespaceOf(input);
      const refuse = (path: string[], message: string, hint?: string): void =>
        void findings.push(errorAt(manifest, path, message, hint));
      const name = object.metadata?.name;
      const key = `${namespace} ${qualifiedName(object)}`;
      if (name && seen.has(key)) refuse(['metadata', 'name'], `there is already a ${object.kind} called "${name}"`);
      seen.add(key);
      if (object.kind === 'Namespace') continue;
      if (name && (await this.#api.client.resource(type, namespace).get(name).catch(ignoring('not-found')))) {
        const hint = 'A run removes its objects, so it takes over none. Delete it, or use `lxpod apply`.';
        refuse(['metadata', 'name'], `${qualifiedName(object)} exists already`, hint);
      }
      const labelSelector = runsPods(object) && formatLabelSelector(getPodSelector(object));
      if (!labelSelector) continue;
      const adopted = this.#api.client.resource<KubeObject>(
        object.kind === 'Deployment' ? REPLICA_SETS : PODS,
        namespace,
      );
      const orphan = (await adopted.list({ labelSelector })).items.find((each) => !controllerOf(each));
      if (orphan) refuse(['spec', 'selector'], `it would adopt ${qualifiedName(orphan)}, which exists already`);
    }
    return findings;
  }

  async create(inputs: readonly CheckedObject[], signal: AbortSignal): Promise<Stored[]> {
    const created: Stored[] = [];
    for (const input of inputs.toSorted((a, b) => rankOf(a.object) - rankOf(b.object))) {
      if (signal.aborted) break;
      const resource = this.#api.client.resource<KubeObject>(input.resource, namespaceOf(input));
      const wanted = this.#marked(input.object);
      const object = await resource.create(wanted).catch((error: unknown) => {
        if (hasCode(error, 'exists') && wanted.kind === 'Namespace') return undefined;
        // It was no clash, so it came with a Namespace that this run has made.
        if (hasCode(error, 'exists') && isDefaultAccount(wanted)) return resource.update(wanted);
        throw error;
      });
      if (object) created.push(object as Stored);
    }
    return created;
  }

  /** Returns once the objects that are still the run's are gone. After a failure, the next sweep tries again. */
  async remove(): Promise<void> {
    try {
      for (const line of await this.#cleanup.run((pods) => this.untilCleared(pods))) printNotice(`lxpod: ${line}`);
      await rm(join(runsDirectory(this.#paths), this.#id), { force: true });
    } finally {
      await this.#lock.release();
    }
  }

  /** Waits for the daemon to clear those of these Pods that are deleted: one that has ended leaves the API before that. */
  async untilCleared(pods: readonly Stored[]): Promise<void> {
    const { items } = await this.#api.client.resource(PODS).list();
    const deleted = new Set(pods.map(({ metadata }) => metadata.uid));
    for (const { metadata } of items) deleted.delete(metadata?.uid ?? '');
    const areCleared = async (): Promise<boolean> =>
      !(await listPodDirectories(this.#paths, LOCAL_SCOPE)).some((uid) => deleted.has(uid));
    await waitUntil(areCleared, CLEARING_LIMIT_MS);
  }

  killPods(): Promise<void> {
    return this.#cleanup.killPods();
  }

  async #hasSnapshot(claim: Stored): Promise<boolean> {
    const place = { client: this.#api.client, runtime: await connectToSnapshotService(this.#paths, LOCAL_SCOPE) };
    return (await listVolumeSnapshots(place, claim as StoredPvc)).length > 0;
  }

  /** Only its metadata changes, so that the same file can be applied over it. */
  #marked(object: KubeObject): KubeObject {
    const { [LAST_APPLIED_ANNOTATION]: _record, ...annotations } = object.metadata?.annotations ?? {};
    const metadata = {
      ...object.metadata,
      resourceVersion: undefined,
      managedFields: undefined,
      annotations: { ...annotations, [RUN_ANNOTATION]: this.#id },
    };
    return { ...object, metadata };
  }
}

function namespaceOf({ object, resource }: CheckedObject): string | undefined {
  return resource.namespaced ? (object.metadata?.namespace ?? 'default') : undefined;
}
