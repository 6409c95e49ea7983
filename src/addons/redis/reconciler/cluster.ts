// One cluster's turn: tend its nodes, build its objects, replace Pods, and report. What it remembers between turns only
// saves work or adds caution, so an operator can be killed at any point.
import { isDeepStrictEqual } from 'node:util';
import { errorMessage, hasCode } from '../../../base/errors.ts';
import { copyJson } from '../../../base/json.ts';
import { warningEvent } from '../../../client/controller/plan.ts';
import { decode } from '../../../kube/machinery/decode/decode.ts';
import { addonResources } from '../../../kube/machinery/schema/catalog.ts';
import type { Resource } from '../../../kube/machinery/schema/schema.ts';
import { timestamp } from '../../../kube/types/meta.ts';
import { isDeleted } from '../../../kube/types/object-meta.ts';
import { validate } from '../../../kube/validation/validate.ts';
import { REDIS_CLUSTER_KIND } from '../api/kind.ts';
import { CLUSTERS, internalSecretName, type StoredCluster, TLS_ANNOTATION, tlsSecretName } from '../api/names.ts';
import { findNoEffectFields, hasTls } from '../api/no-effect-fields.ts';
import type { IgnoredField, RedisCluster, RedisSpec, RedisStatus } from '../api/types.ts';
import { isOwnedBy } from '../objects/ownership.ts';
import { secretText } from '../objects/secrets.ts';
import { hasTlsFiles } from '../plan/settings.ts';
import { ipFamilyOf } from '../render/input.ts';
import type { OperatorContext } from './context.ts';
import { ObjectReconciler } from './objects.ts';
import { type ObservedCluster, ReplicationReconciler } from './replication.ts';
import { computeStatus, findServingNode, hasRestarted, type StatusInput } from './status.ts';

/** What the manifest alone says. */
interface DecodedSpec {
  readonly generation: number | undefined;
  readonly spec: RedisSpec;
  readonly validationError: string | undefined;
  readonly ignoredFields: readonly IgnoredField[];
}

export class ClusterReconciler {
  readonly uid: string;
  readonly #context: OperatorContext;
  readonly #replication: ReplicationReconciler;
  readonly #objects: ObjectReconciler;
  #decoded: DecodedSpec | undefined;
  #isValid = false;

  constructor(context: OperatorContext, uid: string) {
    this.uid = uid;
    this.#context = context;
    this.#replication = new ReplicationReconciler(context);
    this.#objects = new ObjectReconciler(context);
  }

  /** Returns whether roles or settings are changing, so that the next turn should come soon. */
  async reconcile(cluster: StoredCluster): Promise<boolean> {
    const { name, namespace } = cluster.metadata;
    const now = Date.now();
    const { spec, validationError, ignoredFields: idle } = this.#decode(cluster);
    if (isDeleted(cluster)) {
      await this.#updateStatus(cluster, computeStatus(cluster, { spec, now }));
      return false;
    }
    const set = [this.#context.sets.get(name, namespace)].find((each) => each && isOwnedBy(cluster, each));
    let observed = set && (await this.#replication.reconcile(cluster, set, this.#isValid ? spec : undefined));

    const { problem, areCertificatesSettled } = await this.#reconcileObjects(
      cluster,
      { spec, validationError },
      observed,
    );
    observed &&= { ...observed, set: this.#context.sets.get(name, namespace) ?? observed.set };
    if (observed && !problem) await this.#replacePods(cluster, spec, observed);

    const input = { observed, spec: this.#isValid ? spec : undefined, problem, now };
    if (observed && input.spec?.clusterRecovery && !cluster.status?.recoveryStartTime)
      await this.#replication.markForRecovery(observed.nodes);
    const ignored = [...idle, ...(problem ? [] : this.#objects.overriddenFields(cluster, spec, observed?.set))];
    await this.#updateStatus(cluster, {
      ...computeStatus(cluster, input),
      ignoredFields: ignored.length > 0 ? ignored : undefined,
      persistenceStatus: this.#objects.persistenceStatus(input.spec, observed?.set),
      certificatesStatus: this.#certificatesStatus(cluster, { ...input, spec }, areCertificatesSettled),
      ingressOrRouteMethodStatus: problem
        ? cluster.status?.ingressOrRouteMethodStatus
        : spec.ingressOrRouteSpec?.method,
      redisEnterpriseIPFamily: problem ? cluster.status?.redisEnterpriseIPFamily : ipFamilyOf(spec),
      recoveryStartTime: input.spec?.clusterRecovery
        ? (cluster.status?.recoveryStartTime ?? timestamp(now))
        : undefined,
    });
    if (input.spec?.clusterRecovery && observed && hasRestarted(cluster, observed.nodes) && findServingNode(observed)) {
      await this.#context.control.client.resource(CLUSTERS, namespace).patch(name, { spec: { clusterRecovery: null } });
    }
    return (
      observed !== undefined &&
      observed.nodes.some(({ server }) => server) &&
      (!observed.primary || observed.isAdjusting)
    );
  }

  close(): void {
    this.#replication.close();
  }

  /** The API may have been given a CRD without lxpod's rules and defaults, so they are applied here too. */
  #decode(cluster: StoredCluster): DecodedSpec {
    const { generation } = cluster.metadata;
    if (this.#decoded && this.#decoded.generation === generation) return this.#decoded;
    const [resource] = addonResources(REDIS_CLUSTER_KIND) as [Resource];
    const { object } = decode<RedisCluster>({ ...cluster, status: undefined }, resource);
    const validationError =
      validate(object, resource)
        .map(({ field, message }) => `${field}: ${message}`)
        .join('; ') || undefined;
    const idle = validationError
      ? []
      : findNoEffectFields(object.spec, this.#context.target).map(({ field, reason }) => ({
          field: field.name,
          reason,
        }));
    this.#isValid = false;
    return (this.#decoded = { generation, spec: object.spec, validationError, ignoredFields: idle });
  }

  async #reconcileObjects(
    cluster: StoredCluster,
    { spec, validationError }: Pick<DecodedSpec, 'spec' | 'validationError'>,
    observed: ObservedCluster | undefined,
  ): Promise<{ problem?: string; areCertificatesSettled?: boolean }> {
    if (validationError) return { problem: validationError };
    try {
      const areCertificatesSettled = await this.#objects.reconcile(cluster, spec, observed);
      this.#isValid = true;
      return { areCertificatesSettled };
    } catch (error) {
      this.#isValid = !hasCode(error, 'invalid');
      return { problem: errorMessage(error) };
    }
  }

  async #replacePods(
    { metadata: { name, namespace }, status }: StoredCluster,
    spec: RedisSpec,
    observed: ObservedCluster,
  ): Promise<void> {
    const times = [internalSecretName(name), tlsSecretName(name)].map(
      (each) => this.#context.secrets.get(each, namespace)?.metadata.creationTimestamp ?? '',
    );
    await this.#replication.replacePods(observed, {
      spec,
      isRecovering: Boolean(spec.clusterRecovery && status?.recoveryStartTime),
      secretsCreatedAt: times.sort().at(-1) ?? '',
    });
  }

  #certificatesStatus(
    { metadata: { name, namespace }, status }: StoredCluster,
    { observed, spec }: StatusInput & { spec: RedisSpec },
    isSettled: boolean | undefined,
  ): RedisStatus['certificatesStatus'] {
    if (!hasTls(spec))
      return { generation: 0, updateStatus: observed?.nodes.some(hasTlsFiles) ? 'InProgress' : 'Completed' };
    const generation = Number(secretText(this.#context.secrets.get(tlsSecretName(name), namespace), 'generation'));
    const users = observed?.set.spec.template.metadata?.annotations?.[TLS_ANNOTATION];
    const isDone =
      isSettled &&
      observed?.hasLoadedTls &&
      observed.nodes.every(({ pod }) => pod?.metadata.annotations?.[TLS_ANNOTATION] === users);
    return isDone
      ? { generation, updateStatus: 'Completed' }
      : { generation: status?.certificatesStatus?.generation ?? 0, updateStatus: 'InProgress' };
  }

  async #updateStatus(cluster: StoredCluster, status: RedisStatus): Promise<void> {
    if (isDeepStrictEqual(copyJson(status), cluster.status)) return;
    const { control, recorder } = this.#context;
    const object = { ...cluster, status };
    await control.write({ verb: 'update', type: CLUSTERS, object, subresource: 'status' });
    if (status.specStatus === 'Invalid' && status.message !== cluster.status?.message) {
      recorder.record(cluster, warningEvent('Invalid', status.message ?? ''));
    }
    for (const { field, reason } of status.ignoredFields ?? []) {
      if (cluster.status?.ignoredFields?.some((each) => each.field === field)) continue;
      recorder.record(cluster, warningEvent('NoEffect', `${field}: has no effect: ${reason}`));
    }
  }
}
