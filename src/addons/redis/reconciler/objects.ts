// Makes one cluster's objects what its manifest asks for.
import { LxpodError } from '../../../base/errors.ts';
import { warningEvent } from '../../../client/controller/plan.ts';
import { hasReason } from '../../../client/status-error.ts';
import type { StatefulSet } from '../../../kube/types/apps.ts';
import { PVCS } from '../../../kube/types/core.ts';
import type { Stored } from '../../../kube/types/object-meta.ts';
import { DATA_VOLUME, DEFAULT_IMAGE_ANNOTATION, type StoredCluster } from '../api/names.ts';
import { hasTls } from '../api/no-effect-fields.ts';
import type { IgnoredField, RedisSpec, RedisStatus } from '../api/types.ts';
import { type Change, planChanges, prune } from '../objects/apply.ts';
import { syncCertificates, readUserKeyPair } from '../objects/certificates.ts';
import { ignoredCredentialFields, syncAccounts } from '../objects/secrets.ts';
import {
  ignoredStorageFields,
  persistenceStatus,
  pvcsToExpand,
  type StoredPvc,
  validateStorageUpdate,
} from '../objects/storage.ts';
import { requiredReplicas } from '../plan/pods.ts';
import { isPersistent, type RenderInput } from '../render/input.ts';
import { render, toRenderInput, volumeSizeOf } from '../render/render.ts';
import type { OperatorContext } from './context.ts';
import type { ObservedCluster } from './replication.ts';

/** How soon an object that someone has changed or deleted is put right, and a refused change is tried again. */
const RECHECK_MS = 10_000;

export class ObjectReconciler {
  readonly #context: OperatorContext;
  /** The last time that the objects were compared with the manifest. */
  #last: { key: string; at: number; refusal?: LxpodError } | undefined;
  #failedExpansions: string[] = [];

  constructor(context: OperatorContext) {
    this.#context = context;
  }

  /** Throws `invalid` before it has changed anything. Returns whether the certificates are as they are to stay. */
  async reconcile(cluster: StoredCluster, spec: RedisSpec, observed: ObservedCluster | undefined): Promise<boolean> {
    const { control, recorder, secrets, target } = this.#context;
    const set = observed?.set;
    const pvcs = this.#pvcsOf(set);
    const updateError = set && validateStorageUpdate(spec, set, pvcs);
    if (updateError) throw new LxpodError('invalid', updateError);

    const pinnedImage = spec.upgradeSpec?.autoUpgradeRedisEnterprise
      ? undefined
      : set?.metadata.annotations?.[DEFAULT_IMAGE_ANNOTATION];
    const input = toRenderInput({ ...cluster, spec }, { ...target, defaultImage: pinnedImage ?? target.defaultImage });
    const secretContext = { control, recorder, secrets, cluster, input };
    readUserKeyPair(secretContext);
    const replicas = observed ? requiredReplicas(observed.nodes, observed.record, spec.nodes) : spec.nodes;
    const key = JSON.stringify([cluster.metadata.generation, set?.metadata.uid, replicas]);
    const isDue = this.#last?.key !== key || performance.now() - this.#last.at > RECHECK_MS;
    if (!isDue && this.#last?.refusal) throw this.#last.refusal;
    const apply = isDue ? await this.#prepare(cluster, input, { key, replicas }) : undefined;

    const passphrase = await syncAccounts(secretContext, observed?.password);
    const areCertificatesSettled =
      !hasTls(spec) ||
      (await syncCertificates(secretContext, { passphrase, isLoaded: observed?.hasLoadedTls ?? true }));
    await apply?.();
    if (isDue) await this.#expandPvcs(cluster, spec, pvcs);
    return areCertificatesSettled;
  }

  /** The fields that have no effect because of objects which were there before. */
  overriddenFields(cluster: StoredCluster, spec: RedisSpec, set: Stored<StatefulSet> | undefined): IgnoredField[] {
    const { secrets, target } = this.#context;
    const pvcs = isPersistent(spec) ? this.#pvcsOf(set) : [];
    return [
      ...ignoredCredentialFields(secrets, toRenderInput({ ...cluster, spec }, target)),
      ...ignoredStorageFields(spec, pvcs),
    ];
  }

  persistenceStatus(
    spec: RedisSpec | undefined,
    set: Stored<StatefulSet> | undefined,
  ): RedisStatus['persistenceStatus'] {
    if (set ? !set.spec.volumeClaimTemplates?.length : !spec || !isPersistent(spec)) return undefined;
    const pvcs = this.#pvcsOf(set);
    const refused = pvcs.filter(({ metadata }) => this.#failedExpansions.includes(metadata.name));
    return persistenceStatus(pvcs, set?.spec.replicas ?? spec?.nodes ?? 0, refused);
  }

  /** Tries the changes, and returns what makes them. */
  async #prepare(
    cluster: StoredCluster,
    input: RenderInput,
    { key, replicas }: { key: string; replicas: number },
  ): Promise<() => Promise<void>> {
    const { control, sets } = this.#context;
    const objects = render(input).map((object) =>
      object.kind === 'StatefulSet' ? { ...object, spec: { ...(object as StatefulSet).spec, replicas } } : object,
    );
    let changes: Change[];
    try {
      changes = await planChanges(control.client, cluster, objects);
    } catch (error) {
      if (error instanceof LxpodError && error.code === 'invalid')
        this.#last = { key, at: performance.now(), refusal: error };
      throw error;
    }
    return async () => {
      for (const change of changes) {
        const { kind, metadata } = await change();
        if (kind === 'StatefulSet') await sets.waitUntil(() => sets.version >= BigInt(metadata?.resourceVersion ?? 0));
      }
      if (this.#last?.key !== key || this.#last.refusal) await prune(control.client, cluster, objects);
      this.#last = { key, at: performance.now() };
    };
  }

  async #expandPvcs(cluster: StoredCluster, spec: RedisSpec, pvcs: readonly StoredPvc[]): Promise<void> {
    const { control, recorder, pvcs: watched } = this.#context;
    const refused: string[] = [];
    for (const { metadata } of pvcsToExpand(spec, pvcs)) {
      const patch = { spec: { resources: { requests: { storage: volumeSizeOf(spec) } } } };
      try {
        const written = await control.client.resource(PVCS, metadata.namespace).patch(metadata.name, patch);
        await watched.waitUntil(() => watched.version >= BigInt(written.metadata?.resourceVersion ?? 0));
      } catch (error) {
        if (!hasReason(error, 'Forbidden', 'Invalid')) throw error;
        refused.push(metadata.name);
        recorder.record(cluster, warningEvent('ResizeFailed', error.message));
      }
    }
    this.#failedExpansions = refused;
  }

  #pvcsOf(set: Stored<StatefulSet> | undefined): StoredPvc[] {
    const names = Array.from(
      { length: set?.spec.replicas ?? 0 },
      (_, ordinal) => `${DATA_VOLUME}-${set?.metadata.name}-${ordinal}`,
    );
    return names.flatMap((name) => this.#context.pvcs.get(name, set?.metadata.namespace) ?? []);
  }
}
