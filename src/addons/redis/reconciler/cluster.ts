// Reconciles one cluster: first replication and failover, then its Kubernetes objects, then Pod replacement, and last
// its status. State in memory only saves work or delays an action, so the operator can be killed at any point.
import { isDeepStrictEqual } from 'node:util';
import { errorMessage, hasCode } from '../../../base/errors.ts';
import { copyJson } from '../../../base/json.ts';
import { warningEvent } from '../../../client/controller/plan.ts';
import { decode } from '../../../kube/machinery/decode/decode.ts';
import { addonResources } from '../../../kube/machinery/schema/catalog.ts';
import type { Resource } from '../../../kube/machinery/schema/schema.ts';
import { isDeleted, timestamp } from '../../../kube/types/meta.ts';
import { validate } from '../../../kube/validation/validate.ts';
import { REDIS_CLUSTER_KIND } from '../api/kind.ts';
import { CLUSTERS, type StoredCluster, TLS_ANNOTATION, tlsSecretName } from '../api/names.ts';
import { findNoEffectFields, hasTls } from '../api/no-effect-fields.ts';
import type { IgnoredField, RedisCluster, RedisSpec, RedisStatus } from '../api/types.ts';
import { hasTlsFiles } from '../plan/settings.ts';
import { ipFamilyOf } from '../render/input.ts';
import { isReachable } from '../valkey/node.ts';
import { isOwnedBy } from './apply.ts';
import type { OperatorContext } from './context.ts';
import { ObjectReconciler } from './objects.ts';
import { type ObservedCluster, ReplicationReconciler } from './replication.ts';
import { secretText } from './secrets.ts';
import { computeStatus, findServingNode, hasRestarted } from './status.ts';

/** The spec of one generation, decoded and validated. */
interface DecodedSpec {
  readonly generation: number | undefined;
  readonly spec: RedisSpec;
  /** Empty if the spec is valid. */
  readonly validationError: string;
  readonly ignoredFields: readonly IgnoredField[];
}

export class ClusterReconciler {
  readonly uid: string;
  readonly #context: OperatorContext;
  readonly #replication: ReplicationReconciler;
  readonly #objects: ObjectReconciler;
  #decoded: DecodedSpec | undefined;
  /** Whether the current generation has passed both validation and the dry runs of its objects. */
  #isValid = false;

  constructor(context: OperatorContext, uid: string) {
    this.uid = uid;
    this.#context = context;
    this.#replication = new ReplicationReconciler(context);
    this.#objects = new ObjectReconciler(context);
  }

  /** Returns whether roles or settings are changing, in which case the next reconcile should come soon. */
  async reconcile(cluster: StoredCluster): Promise<boolean> {
    const { sets, manager } = this.#context;
    const { name, namespace } = cluster.metadata;
    const { status: before = {} } = cluster;
    const now = Date.now();
    const { spec, validationError, ignoredFields } = this.#decode(cluster);
    if (isDeleted(cluster)) {
      await this.#updateStatus(cluster, computeStatus(cluster, { spec, now }));
      return false;
    }
    const found = sets.get(name, namespace);
    const set = found && isOwnedBy(cluster, found) ? found : undefined;
    let observed = set && (await this.#replication.reconcile(cluster, set, this.#isValid ? spec : undefined));

    const { problem, isRotated } = validationError
      ? { problem: validationError }
      : await this.#reconcileObjects(cluster, spec, observed);
    observed &&= { ...observed, set: sets.get(name, namespace) ?? observed.set };
    if (observed && !problem) await this.#replication.replacePods(observed, spec);

    const validSpec = this.#isValid ? spec : undefined;
    const isRecovering = validSpec?.clusterRecovery;
    if (observed && isRecovering && !before.recoveryStartTime) await this.#replication.markForRecovery(observed.nodes);
    const ignored = [...ignoredFields, ...(problem ? [] : this.#objects.ignoredFields(cluster, spec, observed?.set))];
    await this.#updateStatus(cluster, {
      ...computeStatus(cluster, { observed, spec: validSpec, problem, now }),
      ignoredFields: ignored.length > 0 ? ignored : undefined,
      persistenceStatus: this.#objects.persistenceStatus(validSpec, observed?.set),
      certificatesStatus: this.#certificatesStatus(cluster, { observed, spec, isRotated }),
      ingressOrRouteMethodStatus: problem ? before.ingressOrRouteMethodStatus : spec.ingressOrRouteSpec?.method,
      redisEnterpriseIPFamily: problem ? before.redisEnterpriseIPFamily : ipFamilyOf(spec),
      recoveryStartTime: isRecovering ? (before.recoveryStartTime ?? timestamp(now)) : undefined,
    });
    if (!observed) return false;
    if (isRecovering && hasRestarted(cluster, observed.nodes) && findServingNode(observed)) {
      await manager.client.resource(CLUSTERS, namespace).patch(name, { spec: { clusterRecovery: null } });
    }
    return observed.nodes.some(isReachable) && (!observed.primary || observed.isAdjusting);
  }

  close(): void {
    this.#replication.close();
  }

  /** The installed CRD may lack lxpod's rules and defaults, so they are applied here too. */
  #decode(cluster: StoredCluster): DecodedSpec {
    const { generation } = cluster.metadata;
    if (this.#decoded && this.#decoded.generation === generation) return this.#decoded;
    const [resource] = addonResources(REDIS_CLUSTER_KIND) as [Resource];
    const { object } = decode<RedisCluster>({ ...cluster, status: undefined }, resource);
    const errors = validate(object, resource).map(({ field, message }) => `${field}: ${message}`);
    const noEffect = errors.length > 0 ? [] : findNoEffectFields(object.spec, this.#context.target);
    const ignoredFields = noEffect.map(({ field, reason }) => ({ field: field.name, reason }));
    this.#isValid = false;
    return (this.#decoded = { generation, spec: object.spec, validationError: errors.join('; '), ignoredFields });
  }

  /** Returns a failure as `problem`, for the status, because the rest of the reconcile must still run. */
  async #reconcileObjects(
    cluster: StoredCluster,
    spec: RedisSpec,
    observed: ObservedCluster | undefined,
  ): Promise<{ problem?: string; isRotated?: boolean }> {
    try {
      const isRotated = await this.#objects.reconcile(cluster, spec, observed);
      this.#isValid = true;
      return { isRotated };
    } catch (error) {
      this.#isValid = !hasCode(error, 'invalid');
      return { problem: errorMessage(error) };
    }
  }

  #certificatesStatus(
    { metadata: { name, namespace }, status }: StoredCluster,
    { observed, spec, isRotated }: { observed?: ObservedCluster; spec: RedisSpec; isRotated?: boolean },
  ): RedisStatus['certificatesStatus'] {
    if (!hasTls(spec))
      return { generation: 0, updateStatus: observed?.nodes.some(hasTlsFiles) ? 'InProgress' : 'Completed' };
    const generation = Number(secretText(this.#context.secrets.get(tlsSecretName(name), namespace), 'generation'));
    const desired = observed?.set.spec.template.metadata?.annotations?.[TLS_ANNOTATION];
    const arePodsUpdated = observed?.nodes.every(({ pod }) => pod?.metadata.annotations?.[TLS_ANNOTATION] === desired);
    return isRotated && observed?.hasLoadedTls && arePodsUpdated
      ? { generation, updateStatus: 'Completed' }
      : { generation: status?.certificatesStatus?.generation ?? 0, updateStatus: 'InProgress' };
  }

  async #updateStatus(cluster: StoredCluster, status: RedisStatus): Promise<void> {
    if (isDeepStrictEqual(copyJson(status), cluster.status)) return;
    const { manager, recorder } = this.#context;
    await manager.write({
      verb: 'update',
      type: CLUSTERS,
      object: { ...cluster, status } as StoredCluster,
      subresource: 'status',
    });
    if (status.specStatus === 'Invalid' && status.message !== cluster.status?.message) {
      recorder.record(cluster, warningEvent('Invalid', status.message ?? ''));
    }
    for (const { field, reason } of status.ignoredFields ?? []) {
      if (cluster.status?.ignoredFields?.some((each) => each.field === field)) continue;
      recorder.record(cluster, warningEvent('NoEffect', `${field}: has no effect: ${reason}`));
    }
  }
}
