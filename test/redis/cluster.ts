// One RedisEnterpriseCluster as its user sees it, and the faults that tests inject into it.
import { execFileSync } from 'node:child_process';
import { closeSync, openSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Valkey } from 'iovalkey';
import { CLUSTERS } from '../../src/addons/redis/api/names.ts';
import { EVENTS, PODS, PVCS, SECRETS, SERVICES } from '../../src/kube/types/core.ts';
import { ENDPOINT_SLICES } from '../../src/kube/types/discovery.ts';
import { eventually } from '../e2e/support/host.ts';
import { processesIn, signal } from './site.ts';

const QUICK = {
  lazyConnect: true,
  enableReadyCheck: false,
  retryStrategy: () => null,
  connectTimeout: 1000,
  commandTimeout: 3000,
};
const isServer = ({ command }) => command.startsWith('valkey-server') && !command.includes('sentinel');

export const soon = (check) =>
  eventually(check, { intervalMs: 250, timeoutMs: 1000 * Number(process.env.REDIS_PATIENCE ?? 180) });

export async function connect(options) {
  const client = new Valkey({ ...QUICK, ...options });
  let failure;
  client.on('error', (error) => (failure = error));
  await client.connect().catch((error) => Promise.reject(failure ?? error));
  return client;
}

export async function call(options, ...command) {
  const client = await connect(options);
  return client.call(...command).finally(() => client.disconnect());
}

/** The namespace has the cluster's name, and no two clusters on a host share one. */
export class Cluster {
  /** The clients' connection options, without the address. */
  access = {};

  constructor(site, name) {
    this.site = site;
    this.name = name;
    const types = {
      clusters: CLUSTERS,
      pods: PODS,
      secrets: SECRETS,
      services: SERVICES,
      claims: PVCS,
      slices: ENDPOINT_SLICES,
      events: EVENTS,
    };
    this.api = Object.fromEntries(Object.entries(types).map(([key, type]) => [key, site.client.resource(type, name)]));
  }

  async create(spec = {}) {
    await this.api.clusters.create({ metadata: { name: this.name }, spec });
    await this.running();
    const { data } = await this.api.secrets.get(this.name);
    this.access = { ...this.access, username: atob(data.username), password: atob(data.password) };
    this.address = (await this.api.services.get(`${this.name}-db`)).spec.clusterIP;
  }

  change = (spec) => this.api.clusters.patch(this.name, { spec });
  ask = (...command) => call({ host: this.address, ...this.access }, ...command);
  askPod = async (pod, ...command) => call({ host: await this.addressOf(pod), ...this.access }, ...command);
  addressOf = async (pod) => (await this.api.pods.get(pod)).status.podIP;
  pods = async () => (await this.api.pods.list({ labelSelector: 'redis.io/role=node' })).items;

  /** Waits for a status of the latest manifest that passes `test`, and fails with diagnostics if none comes. */
  async status(test = () => true) {
    let status;
    const check = async () => {
      const cluster = await this.api.clusters.get(this.name);
      ({ status } = cluster);
      return status?.observedGeneration === cluster.metadata.generation && Boolean(test(status)) && status;
    };
    return soon(check).catch(async (cause) => {
      throw new Error(`${this.name} never got to ${String(test)}: ${JSON.stringify(status)}\n${await this.report()}`, {
        cause,
      });
    });
  }

  running = () => this.status(({ state, conditions: [ready] }) => state === 'Running' && ready.status === 'True');

  async report() {
    const events = (await this.api.events.list()).items.map(
      (each) => `${each.lastTimestamp} ${each.involvedObject.name} ${each.message}`,
    );
    const logs = [];
    for (const { metadata, spec } of (await this.api.pods.list()).items) {
      for (const { name } of spec.containers) {
        logs.push(
          `${metadata.name} ${name}:`,
          await this.site.command('logs', '-n', this.name, metadata.name, '-c', name, '--tail=25').catch(String),
        );
      }
    }
    return [...events.sort().slice(-20), ...logs, this.site.log().slice(-2000)].join('\n');
  }

  /** The Pods to which `N-db` sends new connections. */
  async behindService() {
    const { items } = await this.api.slices.list({ labelSelector: `kubernetes.io/service-name=${this.name}-db` });
    return items
      .flatMap(({ endpoints }) => endpoints ?? [])
      .flatMap(({ conditions, targetRef }) => (conditions.ready ? [targetRef.name] : []));
  }

  /** The Pod comes back with an empty volume. */
  async loseDisk(pod) {
    const claim = `redis-enterprise-storage-${pod}`;
    await this.site.addVolumes(1);
    const { metadata } = await this.api.claims.get(claim);
    await this.api.claims.delete(claim);
    await DEATHS['its Pod is deleted by force'](pod, this);
    await soon(async () => (await this.api.claims.get(claim)).metadata.uid !== metadata.uid);
  }

  /** Drops all packets between a Pod and the rest, and returns a function that ends the partition. */
  cutOff(pod) {
    // The network namespace outlives the Pod's servers, so keep a handle to it.
    const network = openSync(`/proc/${processesIn(pod).find(isServer).pid}/ns/net`);
    const nft = (input) =>
      execFileSync('nsenter', [`--net=/proc/${process.pid}/fd/${network}`, 'nft', '-f', '-'], { input });
    const chain = (hook, side) => `chain ${hook} { type filter hook ${hook} priority 0; ${side} != "lo" drop; }`;
    nft(`table inet cut {\n${chain('input', 'iifname')}\n${chain('output', 'oifname')}\n}\n`);
    return () => {
      nft('add table inet cut\ndelete table inet cut\n');
      closeSync(network);
    };
  }
}

/** A client that writes through `N-db` all the time, and notes each write that a majority has confirmed. */
export class Writer {
  confirmed = [];
  #cluster;
  #isStopped = false;
  #ended;

  constructor(cluster, { replicas = 1 } = {}) {
    this.#cluster = cluster;
    this.#ended = this.#write(replicas);
  }

  async #write(replicas) {
    let client;
    for (let number = 0; !this.#isStopped; number++) {
      const sentAt = performance.now();
      try {
        client ??= await connect({ host: this.#cluster.address, ...this.#cluster.access });
        await client.sadd('written', number);
        if ((await client.wait(replicas, 1000)) >= replicas)
          this.confirmed.push({ number, sentAt, at: performance.now() });
        await sleep(20);
      } catch (error) {
        // As most clients do, it keeps a connection on which the server refuses a write.
        if (error.name !== 'ReplyError' || /^(WRONGPASS|NOAUTH)/.test(error.message)) client = client?.disconnect();
        await sleep(100);
      }
    }
    client?.disconnect();
  }

  /** Waits until a write that is sent from now on is confirmed. */
  async progress() {
    const now = performance.now();
    await soon(() => this.confirmed.at(-1)?.sentAt > now).catch(async (cause) => {
      throw new Error(`no write is confirmed:\n${await this.#cluster.report()}`, { cause });
    });
  }

  /** The longest time without a confirmed write, from `since` on. */
  longestPause(since) {
    const times = [since, ...this.confirmed.map(({ at }) => at).filter((at) => at > since)];
    return times.reduce((longest, at, index) => Math.max(longest, at - (times[index - 1] ?? at)), 0);
  }

  /** The confirmed writes that the primary lacks. */
  async lost() {
    await this.progress();
    const expected = this.confirmed.map(({ number }) => number);
    const present = new Set((await soon(() => this.#cluster.ask('SMEMBERS', 'written'))).map(Number));
    return expected.filter((number) => !present.has(number));
  }

  stop() {
    this.#isStopped = true;
    return this.#ended;
  }
}

/** The ways in which a node can die. */
export const DEATHS = {
  'its server is killed': (pod) => signal(processesIn(pod).filter(isServer)),
  'its Pod is deleted by force': (pod, { api }) => {
    signal(processesIn(pod));
    return api.pods.delete(pod, { gracePeriodSeconds: 0 });
  },
  'its containers are killed': (pod) => signal(processesIn(pod)),
  'its Pod is deleted': (pod, { api }) => api.pods.delete(pod),
};

/** Kills the primary, waits until the cluster is whole again, and returns the milliseconds without writes. */
export async function killPrimary(cluster, writer, death) {
  const { primary } = await cluster.running();
  const runId = async () => /run_id:(\w+)/.exec(await cluster.askPod(primary, 'INFO', 'server'))[1];
  const before = await soon(runId);
  await writer.progress();
  const killedAt = performance.now();
  await DEATHS[death](primary, cluster);
  await soon(async () => (await runId()) !== before);
  await writer.progress();
  await cluster.running();
  return writer.longestPause(killedAt);
}
