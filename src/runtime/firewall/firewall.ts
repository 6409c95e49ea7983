// The firewall of the Pods on lxpod's bridge: no forged addresses, NetworkPolicies, NAT and host ports.
//
// The daemon and every `lxpod run` share the bridge, and any of them may be killed or absent. So none of them owns the
// tables. Each changes the records and the tables together, under a lock, and sends the kernel only the difference. If the
// kernel refuses that, its tables are not what the records say, and they are written anew from the records.
import { writeFileSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import type { ClusterNetwork } from '../../base/cluster-network.ts';
import { settleAll } from '../../base/concurrency.ts';
import { errorMessage, LxpodError, wrapError } from '../../base/errors.ts';
import { listDirectory, readSmallFile } from '../../base/host/files.ts';
import type { Paths } from '../../base/host/paths.ts';
import { type ProgramRunner, tryProgram } from '../../base/host/program.ts';
import { hasInterface } from '../../base/host/network.ts';
import { familyOf } from '../../base/ip.ts';
import { DIRECTIONS, isolates } from '../../kube/machinery/network-policy.ts';
import { keyOf } from '../../kube/types/meta.ts';
import { deleteFlows } from './conntrack.ts';
import { areTablesIntact, replaceTables, runNft } from './nft.ts';
import { type FirewallState, podTableId, renderTables, renderUpdate, type TableOptions } from './pod-tables.ts';
import { PolicyRules } from './policy-rules.ts';
import { FirewallRecords } from './records.ts';
import type { Endpoint, PodTraits, PolicySet } from './types.ts';

export interface FirewallOptions {
  readonly paths: Paths;
  readonly network: ClusterNetwork;
  /** Returns the present traits of an endpoint's Pod, or `undefined` if it is not one of this process's. */
  readonly getTraits?: (endpoint: Endpoint) => PodTraits | undefined;
  /** Only the daemon has this. Other processes enforce the policies that the daemon recorded last. */
  readonly getPolicies?: () => PolicySet;
  /** Returns the sandboxes on the bridge as the runtime knows them. They stand in for records that are lost. */
  readonly findRunning: () => Promise<Endpoint[]>;
  readonly onWarning: (error: unknown) => void;
}

/** The requests that have arrived while the previous transaction ran. They share the next one. */
interface Batch {
  /** By sandbox ID. `undefined` removes the endpoint. */
  readonly changes: Map<string, Endpoint | undefined>;
  /** Whether to look at every endpoint, and not only at those in `changes`. */
  reviewsAll: boolean;
  replacesTables: boolean;
  run: ProgramRunner;
}

export class PodFirewall {
  readonly network: ClusterNetwork;
  readonly #options: FirewallOptions;
  readonly #records: FirewallRecords;
  readonly #oneAtATime = pLimit(1);
  #next: { batch: Batch; committed: Promise<void> } | undefined;
  /** In the daemon, the policies that the tables have. It is unset at the start and after a failure. */
  #applied: PolicyRules | undefined;
  #recordedRevision: string | undefined;

  constructor(options: FirewallOptions) {
    this.network = options.network;
    this.#options = options;
    this.#records = new FirewallRecords(options.paths);
  }

  /**
   * Puts a new Pod's rules in place. If the host can't, this throws only if the Pod would then lack a host port or escape a
   * policy. Any other Pod may start, with a warning.
   */
  async add(endpoint: Endpoint, run?: ProgramRunner): Promise<void> {
    try {
      await this.#request(({ changes }) => changes.set(endpoint.sandboxId, endpoint), run);
    } catch (cause) {
      const need = await this.#findNeed(endpoint);
      if (need) throw wrapError('unavailable', `the host's firewall cannot ${need}`, cause);
      const message = `the Pod ${endpoint.namespace}/${endpoint.name} starts without firewall rules: ${errorMessage(cause)}`;
      return this.#options.onWarning(new LxpodError('failed', message, { cause }));
    }
    // A client that kept sending while no Pod had the port would otherwise never be translated.
    for (const filter of udpHostPortFilters(endpoint)) await deleteFlows(filter, run);
  }

  /**
   * Removes a Pod's rules, while `releaseAddresses` runs. A failure to do so is only a warning, because the next Pod with
   * one of the addresses has the tables written anew.
   */
  async remove(sandboxId: string, releaseAddresses: () => Promise<void>, run?: ProgramRunner): Promise<void> {
    if (!this.#records.hasEndpoint(sandboxId)) return releaseAddresses();
    const { onWarning } = this.#options;
    const removeRules = async (): Promise<void> => {
      const [endpoint] = await this.#records.readEndpoints([sandboxId]);
      await this.#request(({ changes }) => changes.set(sandboxId, undefined), run);
      // A busy client has opened its flow again while the port still led to this Pod.
      for (const ip of endpoint?.ips ?? [])
        for (const filter of udpHostPortFilters(endpoint)) await deleteFlows([...filter, '--reply-src', ip], run);
    };
    await this.#deleteFlowsOf(sandboxId, run).catch(onWarning);
    await settleAll(releaseAddresses(), removeRules().catch(onWarning));
    // Until its veth went, the Pod looked like one whose record was lost.
    if (this.#records.hasEndpoint(sandboxId)) await removeRules().catch(onWarning);
  }

  /** Brings the tables up to date with the policies and with every Pod's traits. */
  sync(): Promise<void> {
    return this.#request((batch) => (batch.reviewsAll = true));
  }

  /** Writes the tables anew if they are missing or have been flushed. */
  async verify(run?: ProgramRunner): Promise<void> {
    const { bridge, stacks } = this.network;
    const ids = [podTableId(bridge, 'bridge'), ...stacks.map(({ family }) => podTableId(bridge, family))];
    if (hasInterface(bridge) && !(await areTablesIntact(ids, run))) await this.rewrite(run);
  }

  /** Writes the tables anew, whatever they hold. */
  rewrite(run?: ProgramRunner): Promise<void> {
    return this.#request((batch) => (batch.replacesTables = true), run);
  }

  /** Adds to the next batch, and waits for its transaction. */
  #request(edit: (batch: Batch) => void, run?: ProgramRunner): Promise<void> {
    if (!this.#next) {
      const batch: Batch = { changes: new Map(), reviewsAll: false, replacesTables: false, run: tryProgram };
      const close = (): Batch => {
        if (this.#next?.batch === batch) this.#next = undefined;
        return batch;
      };
      // Requests can join until the lock is held, or has failed.
      const commit = (): Promise<void> => this.#records.withLock(() => this.#commit(close())).finally(close);
      this.#next = { batch, committed: this.#oneAtATime(commit) };
    }
    edit(this.#next.batch);
    if (run) this.#next.batch.run = run;
    return this.#next.committed;
  }

  async #commit({ changes, reviewsAll, replacesTables, run }: Batch): Promise<void> {
    const { applied, wanted } = await this.#takePolicies(reviewsAll);
    const hasNewPolicies = applied !== wanted;
    const readsAll = reviewsAll || hasNewPolicies;
    const recorded = await this.#records.readEndpoints(readsAll ? undefined : [...changes.keys()]);
    const hasLost = readsAll && (await this.#findLost(recorded, changes)).length > 0;
    const endpoints = await this.#updateRecords(recorded, changes, run);
    const bridgeMac = readSmallFile(`/sys/class/net/${this.network.bridge}/address`)?.trim();

    if (bridgeMac) {
      // With the same policies, an endpoint that stays as it is needn't be rendered.
      const changed = (these: Endpoint[], others: Endpoint[]): Endpoint[] =>
        hasNewPolicies ? these : these.filter((each) => !others.includes(each));
      const update = async (rules: PolicyRules): Promise<void> => {
        const before = { rules, endpoints: changed(recorded, endpoints) };
        const after = { rules: wanted, endpoints: changed(endpoints, recorded) };
        await runNft(renderUpdate(before, after, this.#tableOptions(bridgeMac, [...recorded, ...endpoints])), run);
      };
      const replace = async (): Promise<void> => {
        const known = await this.#records.readEndpoints();
        const lost = await this.#findLost(known, changes);
        for (const endpoint of lost) await this.#records.writeEndpoint(endpoint);
        const all = await this.#updateRecords([...known, ...lost], changes, run);
        await this.#replaceTables({ rules: wanted, endpoints: all }, bridgeMac, run);
      };
      await (applied && !replacesTables && !hasLost ? update(applied).catch(replace) : replace());
      this.#openLoopback(endpoints);
    }
    this.#applied = wanted;
  }

  /** Returns the policies that the tables are thought to have, and those that they should have, which it records. */
  async #takePolicies(checksRecord: boolean): Promise<{ applied?: PolicyRules; wanted: PolicyRules }> {
    const policySet = this.#options.getPolicies?.();
    if (!policySet) {
      const recorded = new PolicyRules(await this.#records.readPolicies());
      return { applied: recorded, wanted: recorded };
    }
    const { revision } = policySet;
    // A full disk must not keep a policy from taking effect.
    if (revision !== this.#recordedRevision || (checksRecord && !(await this.#records.hasPolicies(policySet))))
      await this.#records
        .writePolicies(policySet)
        .then(() => (this.#recordedRevision = revision), this.#options.onWarning);
    const applied = this.#applied;
    this.#applied = undefined;
    return { applied, wanted: applied?.policySet.revision === revision ? applied : new PolicyRules(policySet) };
  }

  /** Returns the running Pods whose record is missing or damaged. Tables written without them would leave them open. */
  async #findLost(recorded: readonly Endpoint[], changes: Batch['changes']): Promise<Endpoint[]> {
    const strangers = new Set(await listDirectory(`/sys/class/net/${this.network.bridge}/brif`));
    for (const endpoint of [...recorded, ...changes.values()]) if (endpoint) strangers.delete(endpoint.veth);
    const running = strangers.size > 0 ? await this.#options.findRunning() : [];
    return running.filter(({ sandboxId, veth }) => strangers.has(veth) && !changes.has(sandboxId));
  }

  /** Applies `changes` and the Pods' present traits to these records. An endpoint that stays as it is keeps its identity. */
  async #updateRecords(recorded: Endpoint[], changes: Batch['changes'], run: ProgramRunner): Promise<Endpoint[]> {
    const added = [...changes.values()].filter((endpoint) => endpoint !== undefined);
    const addedIps = new Set(added.flatMap(({ ips }) => ips));
    const others = recorded.filter(({ sandboxId }) => !changes.has(sandboxId));
    // The process that should have removed these was killed, or is of a release that had no such records.
    const dead = others.filter(({ veth, ips }) => !hasInterface(veth) || ips.some((ip) => addedIps.has(ip)));
    for (const { sandboxId } of dead) await this.#deleteFlowsOf(sandboxId, run);

    const endpoints = [...others.filter((each) => !dead.includes(each)), ...added].map((endpoint) => {
      const current = { ...endpoint, ...this.#options.getTraits?.(endpoint) };
      return isDeepStrictEqual(current, endpoint) ? endpoint : current;
    });
    const ids = new Set(endpoints.map(({ sandboxId }) => sandboxId));
    for (const id of new Set([...recorded.map(({ sandboxId }) => sandboxId), ...changes.keys()]))
      if (!ids.has(id)) await this.#records.removeEndpoint(id);
    for (const endpoint of endpoints) if (!recorded.includes(endpoint)) await this.#records.writeEndpoint(endpoint);
    return endpoints;
  }

  /** The IP tables come first and by themselves, so that a kernel without the bridge family still gives Pods NAT. */
  async #replaceTables(state: FirewallState, bridgeMac: string, run: ProgramRunner): Promise<void> {
    const [bridgeTable, ...ipTables] = renderTables(state, this.#tableOptions(bridgeMac, state.endpoints));
    await replaceTables(ipTables, run);
    await replaceTables([bridgeTable], run);
  }

  /** The endpoints' families count too, because a `lxpod run` may have been given other ranges than the daemon. */
  #tableOptions(bridgeMac: string, endpoints: readonly Endpoint[]): TableOptions {
    const { bridge, stacks } = this.network;
    const families = new Set([
      ...stacks.map(({ family }) => family),
      ...endpoints.flatMap(({ ips }) => ips.map(familyOf)),
    ]);
    return { bridge, bridgeMac, families: [...families] };
  }

  /** Lets the bridge carry loopback addresses, once the tables guard them. The daemon's DNS and API always need that. */
  #openLoopback(endpoints: readonly Endpoint[]): void {
    if (this.#options.getPolicies || endpoints.some(({ hostPorts, dnsForwarding }) => hostPorts[0] ?? dnsForwarding))
      writeFileSync(`/proc/sys/net/ipv4/conf/${this.network.bridge}/route_localnet`, '1');
  }

  /** An established flow passes every policy, and keeps its host port. The next Pod at this address must not get those. */
  async #deleteFlowsOf(sandboxId: string, run?: ProgramRunner): Promise<void> {
    const [endpoint] = await this.#records.readEndpoints([sandboxId]);
    if (!endpoint?.hostPorts[0] && (await this.#getPolicies()).policies.length === 0) return;
    const filters = endpoint?.ips.flatMap((ip) => ['--orig-src', '--reply-src'].map((side) => [side, ip])) ?? [];
    await Promise.all(filters.map((filter) => deleteFlows(filter, run)));
  }

  /** Says what the Pod can't start without. */
  async #findNeed(added: Endpoint): Promise<string | undefined> {
    const { policies } = await this.#getPolicies();
    const own = { ...added, ...this.#options.getTraits?.(added) };
    for (const endpoint of [own, ...(await this.#records.readEndpoints())]) {
      const policy = policies.find((each) => DIRECTIONS.some((direction) => isolates(each, endpoint, direction)));
      const subject = endpoint === own ? 'this Pod' : `the running Pod ${endpoint.namespace}/${endpoint.name}`;
      if (policy) return `enforce the NetworkPolicy ${keyOf(policy)}, which selects ${subject}`;
    }
    return added.hostPorts.length > 0 ? "forward this Pod's host ports" : undefined;
  }

  async #getPolicies(): Promise<PolicySet> {
    return this.#options.getPolicies?.() ?? this.#records.readPolicies();
  }
}

/** Returns conntrack's filter for each of the endpoint's UDP host ports. */
function udpHostPortFilters(endpoint: Endpoint | undefined): string[][] {
  const ports = endpoint?.hostPorts.filter(({ protocol }) => protocol === 'udp') ?? [];
  return ports.map(({ hostPort }) => ['--proto', 'udp', '--orig-port-dst', `${hostPort}`]);
}
