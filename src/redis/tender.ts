// Looks after one cluster's running nodes. It goes by the StatefulSet and the internal Secrets, and hardly by the
// manifest, so failover goes on while that is invalid.
import { hasReason } from '../client/api-error.ts';
import { NODES, PODS } from '../client/types.ts';
import type { StatefulSet } from '../client/workloads.ts';
import { normal } from '../control/plan.ts';
import { controllerOf, type Stored } from '../control/stored.ts';
import { ignoring, messageOf } from '../errors.ts';
import type { ObjectMeta } from '../manifest/kinds.ts';
import type { RedisSpec } from '../manifest/redis/types.ts';
import type { Context } from './context.ts';
import {
  internalSecretName,
  majorityOf,
  nodesServiceName,
  PRIMARY_LABEL,
  serviceHost,
  type StoredCluster,
  tlsSecretName,
} from './names.ts';
import { parseAccounts, rulesOf } from './objects/accounts.ts';
import { tlsSettings, trustedIn } from './objects/certificates.ts';
import { textIn } from './objects/secrets.ts';
import { type Fleet, planPods, type PodPolicy } from './plan/pods.ts';
import { isDeposed, isFollowing, judgePrimary, type Verdict } from './plan/primary.ts';
import { handOver, roleSteps, sentinelSteps } from './plan/roles.ts';
import { accountSteps, behindOnTls, serverSteps, tlsSteps } from './plan/settings.ts';
import { ipFamilyOf } from './render/target.ts';
import { Links } from './valkey/links.ts';
import { type Node, type Step, toServer } from './valkey/node.ts';
import { survey } from './valkey/survey.ts';

export interface Round extends Fleet {
  readonly verdict: Verdict;
  /** What a node refused to do. */
  readonly failure: string | undefined;
  /** Whether the nodes are still to get a change of users or settings. */
  readonly isAdjusting: boolean;
  readonly hasLoadedTls: boolean;
  /** The internal password that was last known, even if its Secret is gone. */
  readonly password: string;
}

/** Kubelet brings a Pod's volumes up to date once a minute, or when the Pod changes. */
const NUDGE = 'redis.lxpod.io/tls-files';
/** For how long a Service may still lead to a Pod that has lost its label. */
const STRAGGLING_MS = 3000;

export class Tender {
  readonly #context: Context;
  readonly #links = new Links();
  #cluster!: StoredCluster;
  #leaderlessSince: number | undefined;
  #proposed = new Set<string>();
  readonly #deposedAt = new Map<string, number>();
  /** By machine and label. */
  readonly #zones = new Map<string, string | undefined>();

  constructor(context: Context) {
    this.#context = context;
  }

  /** `spec` is left out while it is invalid. */
  async round(cluster: StoredCluster, set: Stored<StatefulSet>, spec: RedisSpec | undefined): Promise<Round> {
    this.#cluster = cluster;
    const { name, namespace } = cluster.metadata;
    const [internal, tls] = [internalSecretName(name), tlsSecretName(name)].map((each) =>
      this.#context.secrets.get(each, namespace),
    );
    const password = textIn(internal, 'password') || this.#links.access.password;
    const fingerprints = trustedIn(tls).map(({ fingerprint256 }) => fingerprint256);
    this.#links.access = { password, fingerprints, ipFamily: spec ? ipFamilyOf(spec) : this.#links.access.ipFamily };
    const nodes = await Promise.all(this.#nodesOf(set).map((node) => survey(this.#links, node, name)));

    const verdict = this.#judge(nodes, spec?.clusterRecovery ?? false);
    const group = verdict.kind === 'lead' ? { name, nodes, primary: verdict.primary } : undefined;
    const roles = group ? roleSteps(group) : [];
    await this.#label(nodes, verdict);

    // The numbers fall before nodes leave, and rise only after new ones have joined.
    const allFollow = nodes.every((node) => group && (node === group.primary || isFollowing(node, group.primary)));
    const present = allFollow ? Infinity : (group?.primary.server?.minReplicas ?? Infinity);
    const minReplicas = Math.min(majorityOf(Math.min(nodes.length, spec?.nodes ?? Infinity)) - 1, Math.max(present, 1));
    const isSettled = group?.primary.server?.isPrimary === true && roles.length === 0;
    const accounts = internal && parseAccounts(textIn(internal, 'accounts'));
    const adjustments = [
      ...(accounts ? accountSteps(nodes, accounts) : []),
      ...(group ? serverSteps(nodes, { minReplicas, zones: await this.#zonesOf(nodes, spec) }) : []),
    ];
    const failure = await this.#take([
      ...this.#confirmed([...roles, ...(isSettled ? sentinelSteps(group, { quorum: minReplicas + 1, password }) : [])]),
      ...adjustments,
      ...(tls && verdict.kind === 'lead' ? tlsSteps(nodes, tlsSettings(tls)) : []),
      ...this.#evictions(nodes, accounts ? [...rulesOf(accounts, 'server').keys()] : []),
    ]);

    const behind = tls ? behindOnTls(nodes, tlsSettings(tls)) : [];
    for (const node of behind.filter(
      ({ server, pod }) => server && pod?.metadata.annotations?.[NUDGE] !== textIn(tls, 'version'),
    )) {
      await this.#patch(node, { annotations: { [NUDGE]: textIn(tls, 'version') } });
    }
    const primary = isSettled ? group.primary : undefined;
    return {
      set,
      nodes,
      verdict,
      primary,
      failure,
      isAdjusting: adjustments.length > 0,
      hasLoadedTls: behind.length === 0,
      password,
    };
  }

  async replacePods(fleet: Fleet, policy: PodPolicy): Promise<void> {
    const { replace = [], handOverTo } = planPods(fleet, policy);
    if (fleet.primary && handOverTo) await this.#take([handOver(fleet.primary, handOverTo)]);
    const deletions = replace.map(async ({ pod, reason }) => {
      await this.#context.control.write({ verb: 'delete', type: PODS, object: pod });
      this.#context.recorder.record(this.#cluster, normal('Replacing', `Replacing ${pod.metadata.name}, as ${reason}`));
    });
    await Promise.all(deletions);
  }

  close(): void {
    this.#links.close();
  }

  #nodesOf({ metadata: { name, namespace = '', uid }, spec }: Stored<StatefulSet>): Node[] {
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

  #judge(nodes: readonly Node[], acceptsLoss: boolean): Verdict {
    const now = performance.now();
    const verdict = judgePrimary({ nodes, acceptsLoss, leaderlessMs: now - (this.#leaderlessSince ?? now) });
    const isLeaderless = verdict.kind === 'lead' ? !verdict.primary.server?.isPrimary : verdict.isLeaderless;
    this.#leaderlessSince = isLeaderless ? (this.#leaderlessSince ?? now) : undefined;
    return verdict;
  }

  /** The nodes answer at different moments, so one look may mix before and after. Roles change only if two agree. */
  #confirmed(steps: readonly Step[]): Step[] {
    const keyOf = ({ orders }: Step): string => JSON.stringify(orders.map(({ node, command }) => [node.name, command]));
    const confirmed = steps.filter((step) => this.#proposed.has(keyOf(step)));
    this.#proposed = new Set(steps.filter((step) => !confirmed.includes(step)).map(keyOf));
    return confirmed;
  }

  /** The old primary loses its label before the new one gets it. */
  async #label(nodes: readonly Node[], { primary }: Verdict): Promise<void> {
    const isLabelled = ({ pod }: Node): boolean => pod?.metadata.labels?.[PRIMARY_LABEL] !== undefined;
    const chosen = primary?.server?.isPrimary && !isDeposed(primary, nodes) ? primary : undefined;
    for (const node of nodes.filter(
      (each) => isLabelled(each) && each !== chosen && (chosen || isDeposed(each, nodes)),
    )) {
      await this.#patch(node, { labels: { [PRIMARY_LABEL]: null } });
      this.#deposedAt.set(node.name, performance.now());
    }
    if (!chosen || isLabelled(chosen)) return;
    await this.#patch(chosen, { labels: { [PRIMARY_LABEL]: '1' } });
    this.#context.recorder.record(this.#cluster, normal('NewPrimary', `${chosen.name} is the primary`));
  }

  /** A client that came for the primary would stay on what is now a replica, and be refused for good. */
  #evictions(nodes: readonly Node[], users: readonly string[]): Step[] {
    return nodes.flatMap((node) => {
      const since = this.#deposedAt.get(node.name);
      if (since === undefined || !node.server || node.server.isPrimary || node.server.isHandingOver) return [];
      if (performance.now() - since > STRAGGLING_MS) this.#deposedAt.delete(node.name);
      const present = users.filter((user) => node.server?.users.has(user));
      return [{ orders: present.map((user) => toServer(node, 'CLIENT', 'KILL', 'TYPE', 'normal', 'USER', user)) }];
    });
  }

  async #patch({ name, pod }: Node, change: Partial<Record<keyof ObjectMeta, object>>): Promise<void> {
    const { pods, control } = this.#context;
    const { namespace, uid } = pod?.metadata ?? {};
    const written = await control.client
      .resource(PODS, namespace)
      .patch(name, { metadata: { uid, ...change } })
      .catch(ignoring('not-found'));
    await pods.until(() => pods.version >= BigInt(written?.metadata?.resourceVersion ?? 0));
  }

  /** Returns the first failure. The next round sees what is still to do. */
  async #take(steps: readonly Step[]): Promise<string | undefined> {
    const failures = steps.map(async ({ orders, done }) => {
      for (const order of orders) {
        try {
          await this.#links.send(order);
        } catch (error) {
          const [verb] = order.command;
          // Its only answer is that the connection ends.
          if (verb !== 'SHUTDOWN') return `${verb} failed on ${order.node.name}: ${messageOf(error)}`;
        }
      }
      if (done) this.#context.recorder.record(this.#cluster, done);
      return undefined;
    });
    return (await Promise.all(failures)).find(Boolean);
  }

  /** Each node's rack, if the operator may read Nodes. */
  async #zonesOf(nodes: readonly Node[], spec: RedisSpec | undefined): Promise<Map<string, string>> {
    const zones = new Map<string, string>();
    const label = spec?.rackAwarenessNodeLabel;
    for (const { name, pod } of nodes) {
      const machine = pod?.spec?.nodeName;
      if (!label || !machine) continue;
      const key = `${machine} ${label}`;
      if (!this.#zones.has(key)) {
        const found = await this.#context.control.client
          .resource(NODES)
          .get(machine)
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
