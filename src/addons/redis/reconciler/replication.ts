// Looks after one cluster's running nodes. It goes by the StatefulSet and the internal Secrets, and hardly by the
// manifest, so failover goes on while that is invalid.
import { randomBytes } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { errorMessage, ignoring } from '../../../base/errors.ts';
import { normalEvent } from '../../../client/controller/plan.ts';
import { hasReason } from '../../../client/status-error.ts';
import { STATEFUL_SETS, type StatefulSet } from '../../../kube/types/apps.ts';
import { NODES, PODS } from '../../../kube/types/core.ts';
import type { ObjectMeta } from '../../../kube/types/meta.ts';
import { controllerOf, type Stored } from '../../../kube/types/object-meta.ts';
import {
  BEFORE_RECOVERY_ANNOTATION,
  internalSecretName,
  LEADERSHIP_ANNOTATION,
  nodesServiceName,
  PRIMARY_LABEL,
  serviceHost,
  type StoredCluster,
  tlsSecretName,
} from '../api/names.ts';
import type { RedisSpec } from '../api/types.ts';
import { tlsSettings, trustedCertificates } from '../objects/certificates.ts';
import { secretText } from '../objects/secrets.ts';
import { type Leadership, readLeadership } from '../plan/leadership.ts';
import { planPods, type PodPolicy, type Topology } from '../plan/pods.ts';
import { planRoles, type RolePlan, startElection } from '../plan/roles.ts';
import { planAnnouncements, planSentinels } from '../plan/sentinels.ts';
import { nodesWithOldTls, planAccounts, planServerConfig, planTlsReload } from '../plan/settings.ts';
import { Stopwatch } from '../plan/stopwatch.ts';
import { ipFamilyOf } from '../render/input.ts';
import { aclRules, parseAccounts } from '../valkey/acl.ts';
import { ConnectionPool } from '../valkey/connections.ts';
import { type Step, toServer, type ValkeyNode } from '../valkey/node.ts';
import { observeNode } from '../valkey/observe.ts';
import type { OperatorContext } from './context.ts';

export interface ObservedCluster extends Topology {
  readonly record: Leadership | undefined;
  /** Why there is no primary. */
  readonly reason: string | undefined;
  /** What a node refused to do. */
  readonly failure: string | undefined;
  /** Whether the nodes are still to get a change of roles, users or settings. */
  readonly isAdjusting: boolean;
  readonly hasLoadedTls: boolean;
  /** The internal password that was last known, even if its Secret is gone. */
  readonly password: string;
}

/** Kubelet brings a Pod's volumes up to date once a minute, or when the Pod changes. */
const TLS_VERSION_ANNOTATION = 'redis.lxpod.io/tls-files';
/** For how long a Service may still lead to a Pod that has lost its label. */
const ENDPOINT_LAG_MS = 3000;

export class ReplicationReconciler {
  readonly #context: OperatorContext;
  readonly #connections = new ConnectionPool();
  #cluster!: StoredCluster;
  readonly #roleTimes = new Stopwatch();
  readonly #podTimes = new Stopwatch();
  #proposed = new Set<string>();
  readonly #demotedAt = new Map<string, number>();
  /** By machine and label. */
  readonly #zones = new Map<string, string | undefined>();

  constructor(context: OperatorContext) {
    this.#context = context;
  }

  /** `spec` is left out while it is invalid. */
  async reconcile(
    cluster: StoredCluster,
    set: Stored<StatefulSet>,
    spec: RedisSpec | undefined,
  ): Promise<ObservedCluster> {
    this.#cluster = cluster;
    const { name, namespace } = cluster.metadata;
    const [internal, tls] = [internalSecretName(name), tlsSecretName(name)].map((each) =>
      this.#context.secrets.get(each, namespace),
    );
    const password = secretText(internal, 'password') || this.#connections.options.password;
    const fingerprints = trustedCertificates(tls).map(({ fingerprint256 }) => fingerprint256);
    this.#connections.options = {
      password,
      fingerprints,
      ipFamily: spec ? ipFamilyOf(spec) : this.#connections.options.ipFamily,
    };
    const [before, elapsed] = [readLeadership(set), this.#roleTimes.lap()];
    const nodes = await Promise.all(this.#nodesOf(set).map((node) => observeNode(this.#connections, node, name)));

    const proposal = planRoles({
      nodes,
      record: before,
      wanted: spec?.nodes ?? before?.voters ?? nodes.length,
      elapsed,
      acceptsLoss: spec?.clusterRecovery ?? false,
      newLineage: randomBytes(8).toString('hex'),
    });
    const isStored = await this.#storeRecord(set, before, proposal);
    const plan: RolePlan = isStored ? proposal : { record: before, steps: [], reason: 'another operator is at work' };
    const { record, primary } = plan;
    const roleFailure = await this.#execute(plan.steps);
    if (isStored && record) await this.#labelPrimary(nodes, record);

    const group = primary && { name, nodes, primary };
    // A quorum of one is no number that clients wait for: it says that the real one is not known yet.
    const minReplicas = record && record.quorum > 1 ? record.quorum - 1 : (primary?.server.minReplicas ?? 1);
    const accounts = internal && parseAccounts(secretText(internal, 'accounts'));
    const adjustments = [
      ...(accounts ? planAccounts(nodes, accounts) : []),
      ...(group ? planServerConfig(nodes, { minReplicas, zones: await this.#zonesOf(nodes, spec) }) : []),
      ...(group ? planAnnouncements(group) : []),
    ];
    const failure = await this.#execute([
      ...this.#plannedTwice(group ? planSentinels(group, { quorum: minReplicas + 1, password }) : []),
      ...adjustments,
      ...(tls && group ? planTlsReload(nodes, tlsSettings(tls)) : []),
      ...this.#disconnectClients(nodes, accounts ? [...aclRules(accounts, 'server').keys()] : []),
    ]);

    const behind = tls ? nodesWithOldTls(nodes, tlsSettings(tls)) : [];
    for (const node of behind.filter(
      ({ server, pod }) => server && pod?.metadata.annotations?.[TLS_VERSION_ANNOTATION] !== secretText(tls, 'version'),
    )) {
      await this.#patchPod(node, { annotations: { [TLS_VERSION_ANNOTATION]: secretText(tls, 'version') } });
    }
    return {
      set,
      nodes,
      record,
      reason: plan.reason,
      primary,
      failure: roleFailure ?? failure,
      isAdjusting: adjustments.length > 0 || !isDeepStrictEqual(record, before),
      hasLoadedTls: behind.length === 0,
      password,
    };
  }

  async replacePods(observed: ObservedCluster, policy: Omit<PodPolicy, 'elapsed'>): Promise<void> {
    const { set, nodes, record, primary } = observed;
    const { replace = [], handOverTo } = planPods(observed, { ...policy, elapsed: this.#podTimes.lap() });
    if (record && primary && handOverTo) {
      const cause = `${primary.name} is to be replaced`;
      const plan = startElection(nodes, record, cause, { successor: handOverTo.name });
      if (await this.#storeRecord(set, record, plan)) await this.#execute(plan.steps);
    }
    const deletions = replace.map(async ({ pod, reason }) => {
      await this.#context.control.write({ verb: 'delete', type: PODS, object: pod });
      this.#context.recorder.record(
        this.#cluster,
        normalEvent('Replacing', `Replacing ${pod.metadata.name}, as ${reason}`),
      );
    });
    await Promise.all(deletions);
  }

  /** A Pod's age would not tell whether it has restarted, as clocks can differ or be set. */
  async markForRecovery(nodes: readonly ValkeyNode[]): Promise<void> {
    for (const node of nodes.filter(({ pod }) => pod))
      await this.#patchPod(node, { annotations: { [BEFORE_RECOVERY_ANNOTATION]: 'true' } });
  }

  close(): void {
    this.#connections.close();
  }

  #nodesOf({ metadata: { name, namespace = '', uid }, spec }: Stored<StatefulSet>): ValkeyNode[] {
    const domain = serviceHost(nodesServiceName(name), namespace, this.#context.target.clusterDomain);
    return Array.from({ length: spec.replicas ?? 0 }, (_, ordinal) => {
      const pod = this.#context.pods.get(`${name}-${ordinal}`, namespace);
      return {
        name: `${name}-${ordinal}`,
        host: `${name}-${ordinal}.${domain}`,
        pod: pod && controllerOf(pod)?.uid === uid ? pod : undefined,
      };
    });
  }

  /**
   * Stores the plan's record, unless the one that it started from has changed meanwhile. Returns whether the plan may be
   * carried out. A stamp alone is harmless even if it is late, and needs no trip to the API.
   */
  async #storeRecord(
    set: Stored<StatefulSet>,
    before: Leadership | undefined,
    { record, steps }: RolePlan,
  ): Promise<boolean> {
    const isSame = isDeepStrictEqual(record, before);
    if (isSame && !steps.some(({ requests }) => requests.some(({ command }) => command[0] === 'REPLICAOF')))
      return true;
    const { control, sets } = this.#context;
    const resource = control.client.resource(STATEFUL_SETS, set.metadata.namespace);
    const present = await resource.get(set.metadata.name);
    const { uid, resourceVersion } = present.metadata ?? {};
    if (uid !== set.metadata.uid || JSON.stringify(readLeadership(present)) !== JSON.stringify(before)) return false;
    if (isSame) return true;
    const annotations = { [LEADERSHIP_ANNOTATION]: JSON.stringify(record) };
    const written = await resource.patch(set.metadata.name, { metadata: { resourceVersion, annotations } });
    await sets.waitUntil(() => sets.version >= BigInt(written.metadata?.resourceVersion ?? 0));
    return true;
  }

  /** The nodes answer at different moments, so one look may mix before and after. Sentinels change only if two agree. */
  #plannedTwice(steps: readonly Step[]): Step[] {
    const keyOf = ({ requests }: Step): string =>
      JSON.stringify(requests.map(({ node, command }) => [node.name, command]));
    const confirmed = steps.filter((step) => this.#proposed.has(keyOf(step)));
    this.#proposed = new Set(steps.filter((step) => !confirmed.includes(step)).map(keyOf));
    return confirmed;
  }

  /** The old primary loses its label before the new one gets it. */
  async #labelPrimary(nodes: readonly ValkeyNode[], { primary, runId }: Leadership): Promise<void> {
    const isLabelled = ({ pod }: ValkeyNode): boolean => pod?.metadata.labels?.[PRIMARY_LABEL] !== undefined;
    const chosen = nodes.find(({ server }) => runId && server?.runId === runId);
    for (const node of nodes.filter((each) => isLabelled(each) && (!runId || each.name !== primary))) {
      await this.#patchPod(node, { labels: { [PRIMARY_LABEL]: null } });
      this.#demotedAt.set(node.name, performance.now());
    }
    if (!chosen || isLabelled(chosen)) return;
    this.#demotedAt.delete(chosen.name);
    await this.#patchPod(chosen, { labels: { [PRIMARY_LABEL]: '1' } });
    this.#context.recorder.record(this.#cluster, normalEvent('NewPrimary', `${chosen.name} is the primary`));
  }

  /** A client that came for the primary would stay on what is now a replica, and be refused for good. */
  #disconnectClients(nodes: readonly ValkeyNode[], users: readonly string[]): Step[] {
    return nodes.flatMap((node) => {
      const since = this.#demotedAt.get(node.name);
      if (since === undefined || !node.server || node.server.isPrimary || node.server.isFailingOver) return [];
      if (performance.now() - since > ENDPOINT_LAG_MS) this.#demotedAt.delete(node.name);
      const present = users.filter((user) => node.server?.users.has(user));
      return [{ requests: present.map((user) => toServer(node, 'CLIENT', 'KILL', 'TYPE', 'normal', 'USER', user)) }];
    });
  }

  async #patchPod({ name, pod }: ValkeyNode, change: Partial<Record<keyof ObjectMeta, object>>): Promise<void> {
    const { pods, control } = this.#context;
    const { namespace, uid } = pod?.metadata ?? {};
    const written = await control.client
      .resource(PODS, namespace)
      .patch(name, { metadata: { uid, ...change } })
      .catch(ignoring('not-found'));
    await pods.waitUntil(() => pods.version >= BigInt(written?.metadata?.resourceVersion ?? 0));
  }

  /** Returns the first failure. The next round sees what is still to do. */
  async #execute(steps: readonly Step[]): Promise<string | undefined> {
    const failures = steps.map(async ({ requests, event }) => {
      for (const request of requests) {
        try {
          await this.#connections.send(request);
        } catch (error) {
          const [verb] = request.command;
          // Its only answer is that the connection ends.
          if (verb !== 'SHUTDOWN') return `${verb} failed on ${request.node.name}: ${errorMessage(error)}`;
        }
      }
      if (event) this.#context.recorder.record(this.#cluster, event);
      return undefined;
    });
    return (await Promise.all(failures)).find(Boolean);
  }

  /** Each node's rack, if the operator may read Nodes. */
  async #zonesOf(nodes: readonly ValkeyNode[], spec: RedisSpec | undefined): Promise<Map<string, string>> {
    const zones = new Map<string, string>();
    const label = spec?.rackAwarenessNodeLabel;
    for (const { name, pod } of nodes) {
      const nodeName = pod?.spec?.nodeName;
      if (!label || !nodeName) continue;
      const key = `${nodeName} ${label}`;
      if (!this.#zones.has(key)) {
        const found = await this.#context.control.client
          .resource(NODES)
          .get(nodeName)
          .catch((error: unknown) => {
            if (!hasReason(error, 'Forbidden', 'NotFound')) throw error;
          });
        this.#zones.set(key, found?.metadata?.labels?.[label]);
      }
      zones.set(name, this.#zones.get(key) ?? '');
    }
    return zones;
  }
}
