// Makes one cluster's objects what its manifest asks for.
import { LxpodError } from '../../base/errors.ts';
import { warningEvent } from '../../client/controller/plan.ts';
import { hasReason } from '../../client/status-error.ts';
import type { Stored } from '../../kube/types/object-meta.ts';
import { CLAIMS } from '../../kube/types/storage.ts';
import type { StatefulSet } from '../../kube/types/workloads.ts';
import { hasTls } from './api/idle-fields.ts';
import type { IgnoredField, RedisSpec, RedisStatus } from './api/types.ts';
import type { Context } from './context.ts';
import { DATA_VOLUME, DEFAULT_IMAGE_USED, type StoredCluster } from './names.ts';
import { type Change, dueChanges, prune } from './objects/apply.ts';
import { checkCertificate, syncCertificates } from './objects/certificates.ts';
import { changeFault, type Claim, claimsToGrow, persistenceStatus, unmetFields } from './objects/claims.ts';
import { overriddenFields, syncAccounts } from './objects/secrets.ts';
import { podsNeeded } from './plan/pods.ts';
import { render, sourceOf, volumeSizeOf } from './render/render.ts';
import { isPersistent, type Source } from './render/target.ts';
import type { Round } from './tender.ts';

/** How soon an object that someone has changed or deleted is put right, and a refused change is tried again. */
const RECHECK_MS = 10_000;

export class Builder {
  readonly #context: Context;
  /** The last time that the objects were compared with the manifest. */
  #last: { key: string; at: number; refusal?: LxpodError } | undefined;
  #refusedClaims: string[] = [];

  constructor(context: Context) {
    this.#context = context;
  }

  /** Throws `invalid` before it has changed anything. Returns whether the certificates are as they are to stay. */
  async build(cluster: StoredCluster, spec: RedisSpec, round: Round | undefined): Promise<boolean> {
    const { control, recorder, secrets, target } = this.#context;
    const set = round?.set;
    const claims = this.#claimsOf(set);
    const fault = set && changeFault(spec, set, claims);
    if (fault) throw new LxpodError('invalid', fault);

    const keptImage = spec.upgradeSpec?.autoUpgradeRedisEnterprise
      ? undefined
      : set?.metadata.annotations?.[DEFAULT_IMAGE_USED];
    const source = sourceOf({ ...cluster, spec }, { ...target, defaultImage: keptImage ?? target.defaultImage });
    const keeper = { control, recorder, secrets, cluster, source };
    checkCertificate(keeper);
    const replicas = round ? podsNeeded(round.nodes, round.record, spec.nodes) : spec.nodes;
    const key = JSON.stringify([cluster.metadata.generation, set?.metadata.uid, replicas]);
    const isDue = this.#last?.key !== key || performance.now() - this.#last.at > RECHECK_MS;
    if (!isDue && this.#last?.refusal) throw this.#last.refusal;
    const apply = isDue ? await this.#prepare(cluster, source, { key, replicas }) : undefined;

    const passphrase = await syncAccounts(keeper, round?.password);
    const isSettled =
      !hasTls(spec) || (await syncCertificates(keeper, { passphrase, isLoaded: round?.hasLoadedTls ?? true }));
    await apply?.();
    if (isDue) await this.#grow(cluster, spec, claims);
    return isSettled;
  }

  /** The fields that have no effect because of objects which were there before. */
  overridden(cluster: StoredCluster, spec: RedisSpec, set: Stored<StatefulSet> | undefined): IgnoredField[] {
    const { secrets, target } = this.#context;
    const claims = isPersistent(spec) ? this.#claimsOf(set) : [];
    return [...overriddenFields(secrets, sourceOf({ ...cluster, spec }, target)), ...unmetFields(spec, claims)];
  }

  persistence(spec: RedisSpec | undefined, set: Stored<StatefulSet> | undefined): RedisStatus['persistenceStatus'] {
    if (set ? !set.spec.volumeClaimTemplates?.length : !spec || !isPersistent(spec)) return undefined;
    const claims = this.#claimsOf(set);
    const refused = claims.filter(({ metadata }) => this.#refusedClaims.includes(metadata.name));
    return persistenceStatus(claims, set?.spec.replicas ?? spec?.nodes ?? 0, refused);
  }

  /** Tries the changes, and returns what makes them. */
  async #prepare(
    cluster: StoredCluster,
    source: Source,
    { key, replicas }: { key: string; replicas: number },
  ): Promise<() => Promise<void>> {
    const { control, sets } = this.#context;
    const objects = render(source).map((object) =>
      object.kind === 'StatefulSet' ? { ...object, spec: { ...(object as StatefulSet).spec, replicas } } : object,
    );
    let changes: Change[];
    try {
      changes = await dueChanges(control.client, cluster, objects);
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

  async #grow(cluster: StoredCluster, spec: RedisSpec, claims: readonly Claim[]): Promise<void> {
    const { control, recorder, claims: watched } = this.#context;
    const refused: string[] = [];
    for (const { metadata } of claimsToGrow(spec, claims)) {
      const patch = { spec: { resources: { requests: { storage: volumeSizeOf(spec) } } } };
      try {
        const written = await control.client.resource(CLAIMS, metadata.namespace).patch(metadata.name, patch);
        await watched.waitUntil(() => watched.version >= BigInt(written.metadata?.resourceVersion ?? 0));
      } catch (error) {
        if (!hasReason(error, 'Forbidden', 'Invalid')) throw error;
        refused.push(metadata.name);
        recorder.record(cluster, warningEvent('ResizeFailed', error.message));
      }
    }
    this.#refusedClaims = refused;
  }

  #claimsOf(set: Stored<StatefulSet> | undefined): Claim[] {
    const names = Array.from(
      { length: set?.spec.replicas ?? 0 },
      (_, ordinal) => `${DATA_VOLUME}-${set?.metadata.name}-${ordinal}`,
    );
    return names.flatMap((name) => this.#context.claims.get(name, set?.metadata.namespace) ?? []);
  }
}
