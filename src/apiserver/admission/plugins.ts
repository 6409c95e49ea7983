import { serviceAccount } from '../authn/admission.ts';
import { rbacEscalation } from '../authz/escalation.ts';
import type { RbacAuthorizer } from '../authz/rbac.ts';
import type { Registry } from '../registry/generic/operation.ts';
import { defaultIngressClass } from '../registry/kinds/ingress.ts';
import { awaitUpkeep } from '../upkeep/start.ts';
import type { Upkeep } from '../upkeep/upkeep.ts';
import { namespaceLifecycle } from './namespace-lifecycle.ts';
import type { AdmissionPlugin } from './plugin.ts';
import { recordPolicyAuthors } from './policy/author.ts';
import { publishGuarded } from './policy/guarded-namespaces.ts';
import { enforcePodSecurity, enforcePolicies } from './policy/plugins.ts';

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
