import type { RbacAuthorizer } from '../authz/rbac.ts';
import type { AdmissionPlugin } from '../registry/admission-plugin.ts';
import type { Registry } from '../registry/operation.ts';
import { awaitUpkeep } from '../server/upkeep/start.ts';
import type { Upkeep } from '../server/upkeep/upkeep.ts';
import { defaultIngressClass } from './default-ingress-class.ts';
import { namespaceLifecycle } from './namespace-lifecycle.ts';
import { recordPolicyAuthors } from './policy/author.ts';
import { publishGuarded } from './policy/admission-scope.ts';
import { enforcePodSecurity, enforcePolicies } from './policy/plugins.ts';
import { rbacEscalation } from './rbac-escalation.ts';
import { serviceAccount } from './service-account.ts';

export interface PluginOptions {
  /** Where the API keeps its files. */
  readonly directory: string;
  readonly rbac: RbacAuthorizer;
  /** Left out by a bare API, which has neither accounts nor default objects. */
  readonly upkeep: Upkeep | undefined;
  /** The caller's own plugins. */
  readonly extra: readonly AdmissionPlugin[];
  readonly onWarning: (error: unknown) => void;
}

/** The admission chain. Each phase runs through it from the top. */
export async function admissionPlugins(registry: Registry, options: PluginOptions): Promise<AdmissionPlugin[]> {
  const { directory, rbac, upkeep, extra, onWarning } = options;
  const { store } = registry;
  return [
    namespaceLifecycle(store),
    ...(upkeep ? [serviceAccount(store), defaultIngressClass(store), awaitUpkeep(upkeep)] : []),
    rbacEscalation(rbac),
    enforcePodSecurity(registry, { rbac, onWarning }),
    enforcePolicies(registry, { rbac, onWarning }),
    await publishGuarded(store, { directory, onWarning }),
    ...extra,
    // The last to mutate, so that no policy can forge what it records.
    recordPolicyAuthors(rbac),
  ];
}
