// A model of Valkey's replication and of the operator's reconciles, small enough to run thousands of histories.
import { isDeepStrictEqual } from 'node:util';
import { majorityOf, DETACHED_ADDRESS } from '../../../../src/addons/redis/api/names.ts';
import { planRoles } from '../../../../src/addons/redis/plan/roles.ts';
import { Stopwatch } from '../../../../src/addons/redis/plan/stopwatch.ts';
import { parseStamp } from '../../../../src/addons/redis/valkey/stamp.ts';
import { hostOf } from '../../../support/redis.ts';

const isStamp = (entry) => typeof entry === 'object';

class Server {
  /** The server's history: numbered writes, and stamps. The disk holds it too, unless `oldFiles` is set. */
  log = [];
  /** How much of the log has been rewritten, so that it can't be measured. */
  base = 0;
  /** Whether it has not been paused or cut off. */
  isReachable = true;

  constructor(ordinal, newId) {
    Object.assign(this, { name: `cache-${ordinal}`, host: hostOf(ordinal), newId });
    this.restart();
  }

  restart() {
    if (this.oldFiles) Object.assign(this, this.oldFiles, { isPartial: true });
    const forgotten = { oldFiles: undefined, history: undefined, link: undefined, connection: undefined };
    Object.assign(this, forgotten, {
      runId: this.newId(),
      follows: DETACHED_ADDRESS[0],
      isLive: false,
      measured: undefined,
    });
    this.hasCompleteFiles = !this.isPartial;
  }

  loseDisk() {
    Object.assign(this, { log: [], base: 0, oldFiles: undefined, isPartial: false });
    this.restart();
  }

  /** Ends a rewrite of the files, the one after a full copy too. */
  save() {
    if (this.oldFiles) this.isPartial = false;
    else this.base = this.log.length;
    this.oldFiles = undefined;
  }

  append(entry) {
    this.log = [...this.log, entry];
    this.isLive ||= isStamp(entry);
  }

  run([verb, first, , library]) {
    if (verb === 'FUNCTION' && !this.follows) this.append(parseStamp(/stamp\.[\w.]+/.exec(library)[0]));
    if (verb !== 'REPLICAOF') return;
    if (first === 'NO' && this.follows)
      this.history = { id: this.newId(), parent: this.history && { id: this.history.id, offset: this.log.length } };
    Object.assign(this, { follows: first === 'NO' ? undefined : first, link: undefined });
  }

  /** Takes one step of replication. A full copy may be in memory alone for a while. */
  replicate(source, isSavedAtOnce) {
    if (this.link === source.history) {
      if (this.log.length < source.log.length) this.append(source.log[this.log.length]);
      return;
    }
    const continues = [{ id: source.history.id, offset: source.log.length }, source.history.parent].some(
      (each) => each && each.id === this.history?.id && this.log.length <= each.offset,
    );
    if (!continues) {
      this.oldFiles ??= { log: this.log, base: this.base };
      Object.assign(this, { log: source.log, base: source.log.length });
      if (isSavedAtOnce) this.save();
    }
    this.history = this.link = source.history;
  }

  state(servers) {
    const at = this.log.findLastIndex(isStamp);
    const isMeasured = this.measured === this.log && !this.oldFiles;
    const source = servers.find(({ host }) => host === this.follows);
    const isLinked = this.link !== undefined && this.link === source?.history && source.isReachable;
    const linked = servers.filter(({ follows, link }) => follows === this.host && link && link === this.history);
    return {
      runId: this.runId,
      isPrimary: !this.follows,
      follows: this.follows,
      isLinked,
      secondsSinceContact: 0,
      replicas: linked.map(({ host }) => host),
      history: this.history,
      offset: this.history ? this.log.length : 0,
      stamp: this.log[at],
      tail: isMeasured && at >= this.base ? this.log.length - 1 - at : undefined,
      minTail: isMeasured ? this.log.length - Math.max(at + 1, this.base) : 0,
      isLive: this.isLive,
      hasCompleteFiles: this.hasCompleteFiles,
      isJustRewritten: this.base === this.log.length,
      changes: this.log.length,
      keys: this.log.filter((entry) => !isStamp(entry)).length,
      minReplicas: 1,
    };
  }
}

export class World {
  record;
  confirmed = new Set();
  elections = 0;
  #ids = 0;
  #rounds = [];
  #stopwatches = [];
  /** The writes that each primary's clients wait for. */
  #pending = [];

  constructor(nodes) {
    this.wanted = nodes;
    this.servers = [0, 1, 2, 3, 4].map((ordinal) => new Server(ordinal, () => (++this.#ids).toString(16)));
  }

  /** The servers that have Pods. */
  get running() {
    return this.servers.slice(0, Math.max(this.wanted, this.record?.voters ?? 0));
  }

  write(server) {
    if (server.follows) return;
    server.append(++this.#ids);
    this.#pending.push({ write: this.#ids, server, history: server.history });
  }

  replicate(server, isSavedAtOnce = true) {
    const source = this.running.find(({ host }) => host === server.follows);
    // A replica passes its primary's data on. One that has been detached only serves the links that it has.
    const isServing = source?.history && (!source.follows || source.link || server.link === source.history);
    if (!isServing || !server.isReachable || !source.isReachable) return;
    server.replicate(source, isSavedAtOnce);
    for (const { write, server: primary, history } of this.#pending) {
      if (primary.follows || primary.history !== history) continue;
      const copies = this.running.filter(
        (each) =>
          each === primary || (each.follows === primary.host && each.link === history && each.log.includes(write)),
      );
      // A deposed primary doesn't learn that the cluster has shrunk, and takes no writes with fewer replicas than before.
      if (copies.length >= Math.max(primary.quorum, majorityOf(this.wanted))) this.confirmed.add(write);
    }
  }

  /** Whether each confirmed write is on the disk of another voter. */
  canSpare(server) {
    const others = this.servers.slice(0, this.record?.voters).filter((each) => each !== server);
    return [...this.confirmed].every((write) => others.some((each) => (each.oldFiles ?? each).log.includes(write)));
  }

  /** The recorded primary, if it is one. */
  get primary() {
    return this.servers.find(({ runId, follows }) => runId === this.record?.runId && !follows);
  }

  get lost() {
    const { primary } = this;
    return [...this.confirmed].filter((write) => primary && !primary.log.includes(write));
  }

  /** Lets an operator take one more step. Returns whether that has ended its round. */
  step(operator) {
    const { done } = (this.#rounds[operator] ??= this.#round(operator)).next();
    if (done) this.#rounds[operator] = undefined;
    return done;
  }

  killOperator(operator) {
    this.#rounds[operator] = this.#stopwatches[operator] = undefined;
  }

  /**
   * One reconcile, as `ReplicationReconciler` does it. Any event can happen at each yield, even a rival's reconcile.
   */
  *#round(operator) {
    const { record, wanted } = this;
    const elapsed = (this.#stopwatches[operator] ??= new Stopwatch()).lap();
    const nodes = [];
    for (const server of this.running) {
      yield;
      const { name, host, isReachable } = server;
      if (isReachable) server.connection = operator;
      nodes.push({ name, host, ...(isReachable && { server: server.state(this.servers), sentinel: {} }) });
    }
    yield;
    const plan = planRoles({ nodes, record, wanted, elapsed, acceptsLoss: false, newLineage: 'a' });
    this.reason = plan.reason;
    if (!isDeepStrictEqual(this.record, record)) return;
    if (plan.record?.runId && !record?.runId) this.elections++;
    this.record = plan.record;
    for (const each of this.servers) if (each.runId === this.record?.runId) each.quorum = this.record.quorum;
    for (const gone of this.servers.slice(this.running.length)) gone.restart();
    for (const { requests } of plan.steps) {
      for (const { node, command, pipeline = [] } of requests) {
        yield;
        const server = this.servers.find(({ name }) => name === node.name);
        if (server.connection !== operator) break;
        for (const each of [command, ...pipeline]) server.run(each);
      }
    }
  }
}
