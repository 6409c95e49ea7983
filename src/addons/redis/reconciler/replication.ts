// Reconciles the running nodes of one cluster: observes them, runs the planners in plan/, and executes their steps. It
// relies on the StatefulSet and the internal Secrets, so failover keeps working while the spec is invalid.
import { randomBytes } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { errorMessage, ignoring } from '../../../base/errors.ts';
import { normalEvent } from '../../../client/controller/plan.ts';
import type { EventInfo } from '../../../client/events.ts';
import { ignoreInaccessible } from '../../../client/status-error.ts';
import { STATEFUL_SETS, type StatefulSet } from '../../../kube/types/apps.ts';
import { NODES, PODS, type Secret } from '../../../kube/types/core.ts';
import { controllerOf, type ObjectMeta, type Stored } from '../../../kube/types/meta.ts';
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
import { type Leadership, readLeadership } from '../plan/leadership.ts';
import { planPods, type Topology } from '../plan/pods.ts';
import { planRoles, type RolePlan, startElection } from '../plan/roles.ts';
import { planAnnouncements, planSentinels } from '../plan/sentinels.ts';
import { nodesWithOldTls, planAccounts, planServerConfig, planTlsReload } from '../plan/settings.ts';
import { Stopwatch } from '../plan/stopwatch.ts';
import { ipFamilyOf } from '../render/input.ts';
import { aclRules, parseAccounts } from '../valkey/acl.ts';
import { ConnectionPool } from '../valkey/connections.ts';
import { isReachable, type Step, toServer, type ValkeyNode } from '../valkey/node.ts';
import { observeNode } from '../valkey/observe.ts';
import { tlsSettings, trustedCertificates } from './certificates.ts';
import type { OperatorContext } from './context.ts';
import { secretText } from './secrets.ts';

export interface ObservedCluster extends Topology {
  readonly record: Leadership | undefined;
  /** Why there is no primary. */
  readonly reason: string | undefined;
  /** The first command that a node rejected. */
  readonly failure: string | undefined;
  /** Whether a change of roles, users or settings is in progress. */
  readonly isAdjusting: boolean;
  readonly hasLoadedTls: boolean;
  /** The last known internal password, even if its Secret is gone. */
  readonly password: string;
}

/** Changing a Pod's annotation makes kubelet refresh its volumes at once, instead of within a minute. */
const TLS_VERSION_ANNOTATION = 'redis.lxpod.io/tls-files';
/** How long a Service may still route to a Pod that has lost its label. */
const ENDPOINT_LAG_MS = 3000;

export class ReplicationReconciler {
  readonly #context: OperatorContext;
  readonly #connections = new ConnectionPool();
  #cluster!: StoredCluster;
  readonly #roleTimes = new Stopwatch();
  readonly #podTimes = new Stopwatch();
  #proposed = new Set<string>();
  readonly #demotedAt = new Map<string, number>();
  /** Cached values of a Node's label, keyed by Node name and label. */
  readonly #zones = new Map<string, string | undefined>();

  constructor(context: OperatorContext) {
    this.#context = context;
  }

  /** `spec` is undefined while it is invalid. */
  async reconcile(
    cluster: StoredCluster,
    set: Stored<StatefulSet>,
    spec: RedisSpec | undefined,
  ): Promise<ObservedCluster> {
    this.#cluster = cluster;
    const { name } = cluster.metadata;
    const [internal, tls] = this.#internalSecrets();
    const password = secretText(internal, 'password') || this.#connections.options.password;
    const fingerprints = trustedCertificates(tls).map(({ fingerprint256 }) => fingerprint256);
    const ipFamily = spec ? ipFamilyOf(spec) : this.#connections.options.ipFamily;
    this.#connections.options = { password, fingerprints, ipFamily };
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
    // A quorum of 1 means that the real quorum is not known yet.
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
    const version = secretText(tls, 'version');
    for (const node of behind.filter(isReachable)) {
      if (node.pod?.metadata.annotations?.[TLS_VERSION_ANNOTATION] === version) continue;
      await this.#patchPod(node, { annotations: { [TLS_VERSION_ANNOTATION]: version } });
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

  async replacePods(observed: ObservedCluster, spec: RedisSpec): Promise<void> {
    const { set, nodes, record, primary } = observed;
    const creationTimes = this.#internalSecrets().map((secret) => secret?.metadata.creationTimestamp ?? '');
    const { replace = [], handOverTo } = planPods(observed, {
      spec,
      elapsed: this.#podTimes.lap(),
      isRecovering: Boolean(spec.clusterRecovery && this.#cluster.status?.recoveryStartTime),
      secretsCreatedAt: creationTimes.sort().at(-1) ?? '',
    });
    if (record && primary && handOverTo) {
      const cause = `${primary.name} is to be replaced`;
      const plan = startElection(nodes, record, cause, { successor: handOverTo.name });
      if (await this.#storeRecord(set, record, plan)) await this.#execute(plan.steps);
    }
    const deletions = replace.map(async ({ pod, reason }) => {
      await this.#context.manager.write({ verb: 'delete', type: PODS, object: pod });
      this.#recordEvent(normalEvent('Replacing', `Replacing ${pod.metadata.name}, as ${reason}`));
    });
    await Promise.all(deletions);
  }

  /** Marks the Pods that a recovery must restart. Their age can't tell, because clocks may differ or be set. */
  async markForRecovery(nodes: readonly ValkeyNode[]): Promise<void> {
    for (const node of nodes.filter(({ pod }) => pod))
      await this.#patchPod(node, { annotations: { [BEFORE_RECOVERY_ANNOTATION]: 'true' } });
  }

  close(): void {
    this.#connections.close();
  }

  #recordEvent(event: EventInfo): void {
    this.#context.recorder.record(this.#cluster, event);
  }

  #internalSecrets(): (Stored<Secret> | undefined)[] {
    const { name, namespace } = this.#cluster.metadata;
    return [internalSecretName(name), tlsSecretName(name)].map((each) => this.#context.secrets.get(each, namespace));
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
   * Stores the plan's record, unless the stored one is no longer `before`. Returns whether the plan may be executed. A
   * plan that only writes a stamp is harmless even when stale, so it needs no request to the API.
   */
  async #storeRecord(
    set: Stored<StatefulSet>,
    before: Leadership | undefined,
    { record, steps }: RolePlan,
  ): Promise<boolean> {
    const isSame = isDeepStrictEqual(record, before);
    if (isSame && !steps.some(({ requests }) => requests.some(({ command }) => command[0] === 'REPLICAOF')))
      return true;
    const { manager, sets } = this.#context;
    const resource = manager.client.resource(STATEFUL_SETS, set.metadata.namespace);
    const live = await resource.get(set.metadata.name);
    const { uid, resourceVersion } = live.metadata ?? {};
    if (uid !== set.metadata.uid || JSON.stringify(readLeadership(live)) !== JSON.stringify(before)) return false;
    if (isSame) return true;
    const annotations = { [LEADERSHIP_ANNOTATION]: JSON.stringify(record) };
    await sets.waitForWrite(await resource.patch(set.metadata.name, { metadata: { resourceVersion, annotations } }));
    return true;
  }

  /** Keeps only the steps that the previous reconcile planned too, because one observation may span a change. */
  #plannedTwice(steps: readonly Step[]): Step[] {
    const keyOf = ({ requests }: Step): string =>
      JSON.stringify(requests.map(({ node, command }) => [node.name, command]));
    const confirmed = steps.filter((step) => this.#proposed.has(keyOf(step)));
    this.#proposed = new Set(steps.filter((step) => !confirmed.includes(step)).map(keyOf));
    return confirmed;
  }

  /** Moves the label that the database Service selects. The old primary loses it before the new one gets it. */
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
    this.#recordEvent(normalEvent('NewPrimary', `${chosen.name} is the primary`));
  }

  /** Disconnects the clients of a demoted primary. They would otherwise stay, and have every write rejected. */
  #disconnectClients(nodes: readonly ValkeyNode[], users: readonly string[]): Step[] {
    return nodes.flatMap((node) => {
      const since = this.#demotedAt.get(node.name);
      if (since === undefined || !node.server || node.server.isPrimary || node.server.isFailingOver) return [];
      if (performance.now() - since > ENDPOINT_LAG_MS) this.#demotedAt.delete(node.name);
      const live = users.filter((user) => node.server?.users.has(user));
      return [{ requests: live.map((user) => toServer(node, 'CLIENT', 'KILL', 'TYPE', 'normal', 'USER', user)) }];
    });
  }

  async #patchPod({ name, pod }: ValkeyNode, change: Partial<Record<keyof ObjectMeta, object>>): Promise<void> {
    const { pods, manager } = this.#context;
    const { namespace, uid } = pod?.metadata ?? {};
    const patching = manager.client.resource(PODS, namespace).patch(name, { metadata: { uid, ...change } });
    await pods.waitForWrite(await patching.catch(ignoring('not-found')));
  }

  /** Runs the steps in parallel, and returns the first failure. The next reconcile plans what is left to do. */
  async #execute(steps: readonly Step[]): Promise<string | undefined> {
    const failures = steps.map(async ({ requests, event }) => {
      for (const request of requests) {
        try {
          await this.#connections.send(request);
        } catch (error) {
          const [verb] = request.command;
          // SHUTDOWN has no reply: it closes the connection.
          if (verb !== 'SHUTDOWN') return `${verb} failed on ${request.node.name}: ${errorMessage(error)}`;
        }
      }
      if (event) this.#recordEvent(event);
      return undefined;
    });
    return (await Promise.all(failures)).find(Boolean);
  }

  /** Returns each node's rack, if the operator may read Nodes. */
  async #zonesOf(nodes: readonly ValkeyNode[], spec: RedisSpec | undefined): Promise<Map<string, string>> {
    const zones = new Map<string, string>();
    const label = spec?.rackAwarenessNodeLabel;
    for (const { name, pod } of nodes) {
      const nodeName = pod?.spec?.nodeName;
      if (!label || !nodeName) continue;
      const key = `${nodeName} ${label}`;
      if (!this.#zones.has(key)) {
        const found = await this.#context.manager.client.resource(NODES).get(nodeName).catch(ignoreInaccessible);
        this.#zones.set(key, found?.metadata?.labels?.[label]);
      }
      zones.set(name, this.#zones.get(key) ?? '');
    }
    return zones;
  }
}
