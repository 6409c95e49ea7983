// One cluster's turn: tend its nodes, build its objects, replace Pods, and report. What it remembers between turns only
// saves work or adds caution, so an operator can be killed at any point.
import { isDeepStrictEqual } from 'node:util';
import { hasCode, messageOf } from '../../base/errors.ts';
import { warningEvent } from '../../client/controller/plan.ts';
import { redisResources } from '../../kube/manifest/catalog.ts';
import { decode } from '../../kube/manifest/decode.ts';
import { copyJson } from '../../kube/manifest/json-text.ts';
import type { Resource } from '../../kube/manifest/schema/schema.ts';
import { validate } from '../../kube/manifest/validate.ts';
import { isDeleted } from '../../kube/types/object-meta.ts';
import { timestamp } from '../../kube/types/types.ts';
import { hasTls, idleRedisFields } from './api/idle-fields.ts';
import type { IgnoredField, RedisCluster, RedisSpec, RedisStatus } from './api/types.ts';
import { Builder } from './builder.ts';
import type { Context } from './context.ts';
import { CLUSTERS, internalSecretName, type StoredCluster, TLS_USERS, tlsSecretName } from './names.ts';
import { isOwnedBy } from './objects/ownership.ts';
import { textIn } from './objects/secrets.ts';
import { hasTlsFiles } from './plan/settings.ts';
import { ipFamilyOf } from './render/target.ts';
import { type Findings, hasRestarted, healthOf, servingNode } from './status.ts';
import { type Round, Tender } from './tender.ts';

/** What the manifest alone says. */
interface Reading {
  readonly generation: number | undefined;
  readonly spec: RedisSpec;
  readonly fault: string | undefined;
  readonly idle: readonly IgnoredField[];
}

export class Keeper {
  readonly uid: string;
  readonly #context: Context;
  readonly #tender: Tender;
  readonly #builder: Builder;
  #reading: Reading | undefined;
  #isValid = false;

  constructor(context: Context, uid: string) {
    this.uid = uid;
    this.#context = context;
    this.#tender = new Tender(context);
    this.#builder = new Builder(context);
  }

  /** Returns whether roles or settings are changing, so that the next turn should come soon. */
  async turn(cluster: StoredCluster): Promise<boolean> {
    const { name, namespace } = cluster.metadata;
    const now = Date.now();
    const { spec, fault, idle } = this.#read(cluster);
    if (isDeleted(cluster)) {
      await this.#report(cluster, healthOf(cluster, { spec, now }));
      return false;
    }
    const set = [this.#context.sets.get(name, namespace)].find((each) => each && isOwnedBy(cluster, each));
    let round = set && (await this.#tender.round(cluster, set, this.#isValid ? spec : undefined));

    const { problem, areCertificatesSettled } = await this.#build(cluster, { spec, fault }, round);
    round &&= { ...round, set: this.#context.sets.get(name, namespace) ?? round.set };
    if (round && !problem) await this.#replacePods(cluster, spec, round);

    const findings = { round, spec: this.#isValid ? spec : undefined, problem, now };
    if (round && findings.spec?.clusterRecovery && !cluster.status?.recoveryStartTime)
      await this.#tender.markForRecovery(round.nodes);
    const ignored = [...idle, ...(problem ? [] : this.#builder.overridden(cluster, spec, round?.set))];
    await this.#report(cluster, {
      ...healthOf(cluster, findings),
      ignoredFields: ignored.length > 0 ? ignored : undefined,
      persistenceStatus: this.#builder.persistence(findings.spec, round?.set),
      certificatesStatus: this.#certificatesStatus(cluster, { ...findings, spec }, areCertificatesSettled),
      ingressOrRouteMethodStatus: problem
        ? cluster.status?.ingressOrRouteMethodStatus
        : spec.ingressOrRouteSpec?.method,
      redisEnterpriseIPFamily: problem ? cluster.status?.redisEnterpriseIPFamily : ipFamilyOf(spec),
      recoveryStartTime: findings.spec?.clusterRecovery
        ? (cluster.status?.recoveryStartTime ?? timestamp(now))
        : undefined,
    });
    if (findings.spec?.clusterRecovery && round && hasRestarted(cluster, round.nodes) && servingNode(round)) {
      await this.#context.control.client.resource(CLUSTERS, namespace).patch(name, { spec: { clusterRecovery: null } });
    }
    return round !== undefined && round.nodes.some(({ server }) => server) && (!round.primary || round.isAdjusting);
  }

  close(): void {
    this.#tender.close();
  }

  /** The API may have been given a CRD without lxpod's rules and defaults, so they are applied here too. */
  #read(cluster: StoredCluster): Reading {
    const { generation } = cluster.metadata;
    if (this.#reading && this.#reading.generation === generation) return this.#reading;
    const [resource] = redisResources() as [Resource];
    const { object } = decode<RedisCluster>({ ...cluster, status: undefined }, resource);
    const fault =
      validate(object, resource)
        .map(({ field, message }) => `${field}: ${message}`)
        .join('; ') || undefined;
    const idle = fault
      ? []
      : idleRedisFields(object.spec, this.#context.target).map(({ field, reason }) => ({ field: field.name, reason }));
    this.#isValid = false;
    return (this.#reading = { generation, spec: object.spec, fault, idle });
  }

  async #build(
    cluster: StoredCluster,
    { spec, fault }: Pick<Reading, 'spec' | 'fault'>,
    round: Round | undefined,
  ): Promise<{ problem?: string; areCertificatesSettled?: boolean }> {
    if (fault) return { problem: fault };
    try {
      const areCertificatesSettled = await this.#builder.build(cluster, spec, round);
      this.#isValid = true;
      return { areCertificatesSettled };
    } catch (error) {
      this.#isValid = !hasCode(error, 'invalid');
      return { problem: messageOf(error) };
    }
  }

  async #replacePods(
    { metadata: { name, namespace }, status }: StoredCluster,
    spec: RedisSpec,
    round: Round,
  ): Promise<void> {
    const times = [internalSecretName(name), tlsSecretName(name)].map(
      (each) => this.#context.secrets.get(each, namespace)?.metadata.creationTimestamp ?? '',
    );
    await this.#tender.replacePods(round, {
      spec,
      isRecovering: Boolean(spec.clusterRecovery && status?.recoveryStartTime),
      secretsMadeAt: times.sort().at(-1) ?? '',
    });
  }

  #certificatesStatus(
    { metadata: { name, namespace }, status }: StoredCluster,
    { round, spec }: Findings & { spec: RedisSpec },
    isSettled: boolean | undefined,
  ): RedisStatus['certificatesStatus'] {
    if (!hasTls(spec))
      return { generation: 0, updateStatus: round?.nodes.some(hasTlsFiles) ? 'InProgress' : 'Completed' };
    const generation = Number(textIn(this.#context.secrets.get(tlsSecretName(name), namespace), 'generation'));
    const users = round?.set.spec.template.metadata?.annotations?.[TLS_USERS];
    const isDone =
      isSettled &&
      round?.hasLoadedTls &&
      round.nodes.every(({ pod }) => pod?.metadata.annotations?.[TLS_USERS] === users);
    return isDone
      ? { generation, updateStatus: 'Completed' }
      : { generation: status?.certificatesStatus?.generation ?? 0, updateStatus: 'InProgress' };
  }

  async #report(cluster: StoredCluster, status: RedisStatus): Promise<void> {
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
