// The files from which any lxpod process can write the Pods' tables anew: one for each endpoint, and the daemon's policies.
import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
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

  constructor(paths: Paths) {
    this.#directory = join(paths.run, 'endpoints');
    this.#policyFile = join(paths.state, 'network-policies.json');
  }

  /** Hold this lock to change a record or a table. */
  withLock<T>(work: () => Promise<T>): Promise<T> {
    return withLock(join(this.#directory, 'lock'), {}, work);
  }

  hasEndpoint(sandboxId: string): boolean {
    return existsSync(this.#fileOf(sandboxId));
  }

  /** Reads those of the sandboxes' endpoints that exist, or else all. */
  async readEndpoints(sandboxIds?: readonly string[]): Promise<Endpoint[]> {
    const ids =
      sandboxIds ?? (await listDirectory(this.#directory)).flatMap((name) => /^(.+)\.json$/.exec(name)?.[1] ?? []);
    const endpoints = await Promise.all(ids.map((id) => readRecord<Endpoint>(this.#fileOf(id), FORMAT)));
    return endpoints.filter((endpoint) => endpoint !== undefined);
  }

  writeEndpoint(endpoint: Endpoint): Promise<void> {
    return writeRecord(this.#fileOf(endpoint.sandboxId), FORMAT, endpoint);
  }

  removeEndpoint({ sandboxId }: Endpoint): Promise<void> {
    return rm(this.#fileOf(sandboxId), { force: true });
  }

  async readPolicies(): Promise<PolicySet> {
    return (await readRecord<PolicySet>(this.#policyFile, FORMAT)) ?? NO_POLICIES;
  }

  writePolicies(policySet: PolicySet): Promise<void> {
    if (policySet.policies.length === 0) return removeWithTempFiles(this.#policyFile);
    return writeRecord(this.#policyFile, FORMAT, policySet, { durable: true });
  }

  #fileOf(sandboxId: string): string {
    return join(this.#directory, `${sandboxId}.json`);
  }
}
