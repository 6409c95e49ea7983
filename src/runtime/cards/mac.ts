// Derives a card's MAC address from names that last, so that nothing has to be stored for each Pod.
import { createHash } from 'node:crypto';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { readSmallFile } from '../../base/host/files.ts';
import type { Paths } from '../../base/host/paths.ts';
import { readRecord, writeRecord } from '../../base/state/record.ts';
import type { SandboxConfig } from '../config.ts';

const SEED_FORMAT = 1;

type PodName = Pick<SandboxConfig, 'namespace' | 'name' | 'labels'>;

/**
 * Returns what sets this host's MAC addresses apart from another host's. It is derived, so that it is the same after a
 * reset, and stored, so that it is the same after the host is renamed.
 */
export async function hostMacSeed(paths: Paths): Promise<string> {
  const stored = await findMacSeed(paths);
  if (stored) return stored;
  const seed = hash([readSmallFile('/etc/machine-id'), hostname(), paths.state]).slice(0, 32);
  await writeRecord(seedFile(paths), SEED_FORMAT, { seed }, { durable: true });
  return seed;
}

/** Returns undefined until the first card has been given out. */
export async function findMacSeed(paths: Paths): Promise<string | undefined> {
  return (await readRecord<{ seed: string }>(seedFile(paths), SEED_FORMAT))?.seed;
}

/**
 * A Pod with a generated name takes the first of its workload's addresses that is free, so replacing Pods doesn't use
 * up the DHCP server's leases. Any other Pod has one address.
 */
export function chooseMac(seed: string, pod: PodName, device: string, isTaken: (mac: string) => boolean): string {
  const workload = workloadOf(pod);
  if (!workload) return deriveMac(seed, pod.namespace, pod.name, device);
  for (let slot = 0; ; slot++) {
    const mac = deriveMac(seed, pod.namespace, workload, device, slot);
    if (!isTaken(mac)) return mac;
  }
}

/** Returns a locally administered unicast address. */
export function deriveMac(...inputs: readonly (string | number)[]): string {
  return ['02', ...(hash(inputs).slice(0, 10).match(/../g) ?? [])].join(':');
}

/** CRI names no owner, so this goes by the labels that the controllers set. */
function workloadOf({ name, labels = {} }: PodName): string | undefined {
  const stem = name.replace(/-?[a-z\d]{5}$/, '');
  const { 'pod-template-hash': template, 'batch.kubernetes.io/job-name': job } = labels;
  if (template) return `Deployment/${stem.replace(`-${template}`, '')}`;
  // A CronJob names each Job after the minute that it is for.
  if (job) return `Job/${job.replace(/-\d{8,}$/, '')}`;
  return labels['pod-template-generation'] && `DaemonSet/${stem}`;
}

function seedFile(paths: Paths): string {
  return join(paths.state, 'mac-seed.json');
}

function hash(inputs: readonly unknown[]): string {
  return createHash('sha256').update(JSON.stringify(inputs)).digest('hex');
}
