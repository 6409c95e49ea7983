// The admission chain. To add a plugin, write a file in this directory with a function that returns an AdmissionPlugin,
// and add it to the list below. The interface is in registry/admission.ts, and default-ingress-class.ts is a short
// example.
import type { RbacAuthorizer } from '../authz/rbac.ts';
import type { AdmissionPlugin } from '../registry/admission.ts';
import type { Registry } from '../registry/operation.ts';
import { certificates } from './certificates.ts';
import { defaultIngressClass } from './default-ingress-class.ts';
import { defaultStorageClass } from './default-storage-class.ts';
import { defaultTolerationSeconds } from './default-toleration-seconds.ts';
import { limitRanger } from './limit-ranger.ts';
import { namespaceLifecycle } from './namespace-lifecycle.ts';
import { publishAdmissionScope } from './policy/admission-scope.ts';
import { recordPolicyAuthors } from './policy/author.ts';
import { podSecurity, policyEngine } from './policy/plugins.ts';
import { priority } from './priority.ts';
import { rbacEscalation } from './rbac-escalation.ts';
import type { QuotaLedger } from './resourcequota/ledger.ts';
import { resourceQuota } from './resourcequota/plugin.ts';
import { runtimeClass } from './runtime-class.ts';
import { serviceAccount } from './service-account.ts';
import { type ResponseDelay, waitForControllers } from './wait-for-controllers.ts';
import { admissionWebhooks } from './webhook/plugin.ts';

interface PluginOptions {
  /** The API server's state directory. */
  readonly directory: string;
  readonly rbac: RbacAuthorizer;
  readonly quotas: QuotaLedger;
  readonly responseDelays: readonly ResponseDelay[];
  /** Plugins from the daemon's wiring. */
  readonly extra: readonly AdmissionPlugin[];
  readonly onWarning: (error: unknown) => void;
}

/** The mutating phase runs the plugins in this order, and then the validating phase does. */
export async function admissionPlugins(registry: Registry, options: PluginOptions): Promise<AdmissionPlugin[]> {
  const { directory, rbac, quotas, responseDelays, extra, onWarning } = options;
  const { store } = registry;
  return [
    namespaceLifecycle(store),
    limitRanger(store),
    serviceAccount(store),
    priority(store),
    defaultTolerationSeconds(),
    defaultStorageClass(store),
    runtimeClass(store),
    certificates(rbac),
    defaultIngressClass(store),
    waitForControllers(responseDelays),
    rbacEscalation(rbac),
    podSecurity(registry, { rbac, onWarning }),
    policyEngine(registry, { rbac, onWarning }),
    admissionWebhooks(registry, { rbac, onWarning }),
    await publishAdmissionScope(store, { directory, onWarning }),
    ...extra,
    // It mutates last, so that no policy can forge the author that it records.
    recordPolicyAuthors(rbac),
    resourceQuota(quotas),
  ];
}
