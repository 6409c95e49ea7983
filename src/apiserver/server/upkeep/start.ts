import type { ServiceAccountTokens } from '../../authn/tokens.ts';
import type { AdmissionPlugin } from '../../registry/admission-plugin.ts';
import type { Registry } from '../../registry/operation.ts';
import type { InClusterCertificates } from '../certificates.ts';
import { ACCOUNTS_OF_OLDER_WORKLOADS, namespaceContents, tokenSecrets } from './accounts.ts';
import { apiService } from './api-service.ts';
import { budgetStatuses } from './budgets.ts';
import { AGGREGATION, DEFAULT_RIGHTS } from './roles.ts';
import { Upkeep } from './upkeep.ts';

export interface UpkeepOptions {
  readonly tokens: ServiceAccountTokens;
  readonly certificates: InClusterCertificates;
  readonly onWarning: (error: unknown) => void;
}

/** Returns once all the objects that a cluster starts with are there. */
export async function startUpkeep(registry: Registry, options: UpkeepOptions): Promise<Upkeep> {
  const { tokens, certificates, onWarning } = options;
  const [ca, address] = [certificates.authority.cert, certificates.address];
  const upkeep = new Upkeep(registry, onWarning);
  const stages = [
    // The default roles mark this one as done, so they must not reach the disk before it.
    [ACCOUNTS_OF_OLDER_WORKLOADS],
    [DEFAULT_RIGHTS, namespaceContents(ca), apiService(address)],
    [AGGREGATION, tokenSecrets(tokens, ca), budgetStatuses(registry.kinds)],
  ];
  for (const chores of stages) {
    for (const chore of chores) upkeep.add(chore);
    await upkeep.settled();
  }
  return upkeep;
}

/** Holds an answer back until what follows from its write is there, such as a new Namespace's account. */
export function awaitUpkeep(upkeep: Upkeep): AdmissionPlugin {
  const kinds = ['ClusterRole', 'Namespace', 'Secret', 'ServiceAccount'];
  return { afterCommit: async ({ kind }) => (kinds.includes(kind.kind) ? upkeep.settled() : undefined) };
}
