// Reconciles the Kubernetes objects of one cluster: the rendered ones, its Secrets, and the size of its PVCs.
import { LxpodError } from '../../../base/errors.ts';
import { warningEvent } from '../../../client/controller/plan.ts';
import { isRefusal } from '../../../client/status-error.ts';
import type { StatefulSet } from '../../../kube/types/apps.ts';
import { PVCS } from '../../../kube/types/core.ts';
import type { Stored } from '../../../kube/types/meta.ts';
import { DATA_VOLUME, DEFAULT_IMAGE_ANNOTATION, type StoredCluster } from '../api/names.ts';
import { hasTls } from '../api/no-effect-fields.ts';
import type { IgnoredField, RedisSpec, RedisStatus } from '../api/types.ts';
import { requiredReplicas } from '../plan/pods.ts';
import { isPersistent, type RenderInput, toRenderInput } from '../render/input.ts';
import { render, volumeSizeOf } from '../render/render.ts';
import { type Change, planChanges, prune } from './apply.ts';
import { readUserKeyPair, syncCertificates } from './certificates.ts';
import type { OperatorContext } from './context.ts';
import type { ObservedCluster } from './replication.ts';
import { ignoredCredentialFields, syncAccounts } from './secrets.ts';
import {
  ignoredStorageFields,
  persistenceStatus,
  pvcsToExpand,
  type StoredPvc,
  validateStorageUpdate,
} from './storage.ts';

/** How often the objects are compared with the spec to correct drift, and a rejected change is retried. */
const RESYNC_INTERVAL_MS = 10_000;

export class ObjectReconciler {
  readonly #context: OperatorContext;
  /** The last comparison of the objects with the spec. `key` identifies its inputs. */
  #last: { key: string; at: number; error?: LxpodError } | undefined;
  #failedExpansions: string[] = [];

  constructor(context: OperatorContext) {
    this.#context = context;
  }

  /** Throws `invalid` before it changes anything. Returns false while a certificate rotation is under way. */
  async reconcile(cluster: StoredCluster, spec: RedisSpec, observed: ObservedCluster | undefined): Promise<boolean> {
    const { target } = this.#context;
    const set = observed?.set;
    const pvcs = this.#pvcsOf(set);
    const updateError = set && validateStorageUpdate(spec, set, pvcs);
    if (updateError) throw new LxpodError('invalid', updateError);

    const pinnedImage = spec.upgradeSpec?.autoUpgradeRedisEnterprise
      ? undefined
      : set?.metadata.annotations?.[DEFAULT_IMAGE_ANNOTATION];
    const input = toRenderInput({ ...cluster, spec }, target, pinnedImage);
    const context = { ...this.#context, cluster, input };
    // Throws if the user's certificate can't be used.
    readUserKeyPair(context);
    const replicas = observed ? requiredReplicas(observed.nodes, observed.record, spec.nodes) : spec.nodes;
    const key = JSON.stringify([cluster.metadata.generation, set?.metadata.uid, replicas]);
    const isDue = this.#last?.key !== key || performance.now() - this.#last.at > RESYNC_INTERVAL_MS;
    if (!isDue && this.#last?.error) throw this.#last.error;
    const apply = isDue ? await this.#prepare(cluster, input, { key, replicas }) : undefined;

    const passphrase = await syncAccounts(context, observed?.password);
    const isLoaded = observed?.hasLoadedTls ?? true;
    const isRotated = !hasTls(spec) || (await syncCertificates(context, { passphrase, isLoaded }));
    await apply?.();
    if (isDue) await this.#expandPvcs(cluster, spec, pvcs);
    return isRotated;
  }

  /** The fields that have no effect because of a Secret or PVCs that existed before the cluster. */
  ignoredFields(cluster: StoredCluster, spec: RedisSpec, set: Stored<StatefulSet> | undefined): IgnoredField[] {
    const { secrets, target } = this.#context;
    const pvcs = isPersistent(spec) ? this.#pvcsOf(set) : [];
    const input = toRenderInput({ ...cluster, spec }, target);
    return [...ignoredCredentialFields(secrets, input), ...ignoredStorageFields(spec, pvcs)];
  }

  persistenceStatus(spec?: RedisSpec, set?: Stored<StatefulSet>): RedisStatus['persistenceStatus'] {
    if (set ? !set.spec.volumeClaimTemplates?.length : !spec || !isPersistent(spec)) return undefined;
    const pvcs = this.#pvcsOf(set);
    const refused = pvcs.filter(({ metadata }) => this.#failedExpansions.includes(metadata.name));
    return persistenceStatus(pvcs, set?.spec.replicas ?? spec?.nodes ?? 0, refused);
  }

  /** Dry-runs the changes, and returns a function that applies them. */
  async #prepare(
    cluster: StoredCluster,
    input: RenderInput,
    { key, replicas }: { key: string; replicas: number },
  ): Promise<() => Promise<void>> {
    const { manager, sets } = this.#context;
    const objects = render(input).map((object) =>
      object.kind === 'StatefulSet' ? { ...object, spec: { ...(object as StatefulSet).spec, replicas } } : object,
    );
    let changes: Change[];
    try {
      changes = await planChanges(manager.client, cluster, objects);
    } catch (error) {
      if (error instanceof LxpodError && error.code === 'invalid') this.#last = { key, at: performance.now(), error };
      throw error;
    }
    return async () => {
      for (const change of changes) {
        const written = await change();
        if (written.kind === 'StatefulSet') await sets.waitForWrite(written);
      }
      if (this.#last?.key !== key || this.#last.error) await prune(manager.client, cluster, objects);
      this.#last = { key, at: performance.now() };
    };
  }

  async #expandPvcs(cluster: StoredCluster, spec: RedisSpec, pvcs: readonly StoredPvc[]): Promise<void> {
    const { manager, recorder } = this.#context;
    const refused: string[] = [];
    for (const { metadata } of pvcsToExpand(spec, pvcs)) {
      const patch = { spec: { resources: { requests: { storage: volumeSizeOf(spec) } } } };
      try {
        const written = await manager.client.resource(PVCS, metadata.namespace).patch(metadata.name, patch);
        await this.#context.pvcs.waitForWrite(written);
      } catch (error) {
        if (!isRefusal(error)) throw error;
        refused.push(metadata.name);
        recorder.record(cluster, warningEvent('ResizeFailed', error.message));
      }
    }
    this.#failedExpansions = refused;
  }

  #pvcsOf(set: Stored<StatefulSet> | undefined): StoredPvc[] {
    if (!set) return [];
    const { name, namespace } = set.metadata;
    const names = Array.from({ length: set.spec.replicas ?? 0 }, (_, ordinal) => `${DATA_VOLUME}-${name}-${ordinal}`);
    return names.flatMap((pvc) => this.#context.pvcs.get(pvc, namespace) ?? []);
  }
}
