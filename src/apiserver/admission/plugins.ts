import type { RbacAuthorizer } from '../authz/rbac.ts';
import type { AdmissionPlugin } from '../registry/admission-plugin.ts';
import type { Registry } from '../registry/operation.ts';
import { defaultIngressClass } from './default-ingress-class.ts';
import { namespaceLifecycle } from './namespace-lifecycle.ts';
import { recordPolicyAuthors } from './policy/author.ts';
import { publishAdmissionScope } from './policy/admission-scope.ts';
import { podSecurity, policyEngine } from './policy/plugins.ts';
import { rbacEscalation } from './rbac-escalation.ts';
import { serviceAccount } from './service-account.ts';
import { type ResponseDelay, waitForControllers } from './wait-for-controllers.ts';

export interface PluginOptions {
  /** Where the API keeps its files. */
  readonly directory: string;
  readonly rbac: RbacAuthorizer;
  readonly responseDelays: readonly ResponseDelay[];
  /** The caller's own plugins. */
  readonly extra: readonly AdmissionPlugin[];
  readonly onWarning: (error: unknown) => void;
}

/** The admission chain. Each phase runs through it from the top. */
export async function admissionPlugins(registry: Registry, options: PluginOptions): Promise<AdmissionPlugin[]> {
  const { directory, rbac, responseDelays, extra, onWarning } = options;
  const { store } = registry;
  return [
    namespaceLifecycle(store),
    serviceAccount(store),
    defaultIngressClass(store),
    waitForControllers(responseDelays),
    rbacEscalation(rbac),
    podSecurity(registry, { rbac, onWarning }),
    policyEngine(registry, { rbac, onWarning }),
    await publishAdmissionScope(store, { directory, onWarning }),
    ...extra,
    // The last to mutate, so that no policy can forge what it records.
    recordPolicyAuthors(rbac),
  ];
}
