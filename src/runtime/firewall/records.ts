// The files from which any lxpod process can write the Pods' tables anew: one for each endpoint, and the daemon's policies.
import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { settleAll } from '../../base/concurrency.ts';
import { hasCode, ignoring, wrapError } from '../../base/errors.ts';
import { listDirectory } from '../../base/host/files.ts';
import type { Paths } from '../../base/host/paths.ts';
import { withLock } from '../../base/state/lock.ts';
import { readRecord, removeWithTempFiles, writeRecord } from '../../base/state/record.ts';
import { type Endpoint, NO_POLICIES, type PolicySet } from './types.ts';

const FORMAT = 1;

export class FirewallRecords {
  readonly #directory: string;
  /** This one outlasts a reboot, after which `lxpod run` may come before the daemon. */
  readonly #policyFile: string;
  /** This one can be written on a full disk. A process that knew only older policies would put those in the tables. */
  readonly #policyCopy: string;

  constructor(paths: Paths) {
    this.#directory = join(paths.run, 'endpoints');
    this.#policyFile = join(paths.state, 'network-policies.json');
    this.#policyCopy = join(paths.run, 'network-policies.json');
  }

  /** Hold this lock to change a record or a table. */
  withLock<T>(work: () => Promise<T>): Promise<T> {
    return withLock(join(this.#directory, 'lock'), {}, work);
  }

  hasEndpoint(sandboxId: string): boolean {
    return existsSync(this.#fileOf(sandboxId));
  }

  /** Reads those of the sandboxes' endpoints that exist, or else all. A damaged record counts as missing. */
  async readEndpoints(sandboxIds?: readonly string[]): Promise<Endpoint[]> {
    const ids =
      sandboxIds ?? (await listDirectory(this.#directory)).flatMap((name) => /^(.+)\.json$/.exec(name)?.[1] ?? []);
    const endpoints = await Promise.all(
      ids.map((id) => readRecord<Endpoint>(this.#fileOf(id), FORMAT).catch(ignoring('invalid'))),
    );
    return endpoints.filter((endpoint) => endpoint !== undefined);
  }

  writeEndpoint(endpoint: Endpoint): Promise<void> {
    return writeRecord(this.#fileOf(endpoint.sandboxId), FORMAT, endpoint);
  }

  removeEndpoint(sandboxId: string): Promise<void> {
    return rm(this.#fileOf(sandboxId), { force: true });
  }

  /** Throws if the files are damaged, because to go on without policies would open them all. */
  async readPolicies(): Promise<PolicySet> {
    let damage: unknown;
    for (const file of [this.#policyCopy, this.#policyFile]) {
      try {
        const policySet = await readRecord<PolicySet>(file, FORMAT);
        if (policySet) return policySet;
      } catch (error) {
        if (!hasCode(error, 'invalid')) throw error;
        damage = error;
      }
    }
    if (!damage) return NO_POLICIES;
    const remedy = 'run `lxpod get networkpolicies` to start the daemon, which writes it anew';
    throw wrapError('invalid', `the record of the NetworkPolicies cannot be read (${remedy})`, damage);
  }

  /** Whether both files have these policies. */
  async hasPolicies({ policies, revision }: PolicySet): Promise<boolean> {
    const isCurrent = (file: string): Promise<boolean> =>
      readRecord<PolicySet>(file, FORMAT).then(
        (recorded) => (recorded ? recorded.revision === revision : policies.length === 0),
        () => false,
      );
    return (await isCurrent(this.#policyCopy)) && isCurrent(this.#policyFile);
  }

  async writePolicies(policySet: PolicySet): Promise<void> {
    // The copy is read first, so an outdated one must not stay if it can't be replaced.
    await removeWithTempFiles(this.#policyCopy);
    if (policySet.policies.length === 0) return removeWithTempFiles(this.#policyFile);
    await settleAll(
      writeRecord(this.#policyFile, FORMAT, policySet, { durable: true }),
      writeRecord(this.#policyCopy, FORMAT, policySet),
    );
  }

  #fileOf(sandboxId: string): string {
    return join(this.#directory, `${sandboxId}.json`);
  }
}
