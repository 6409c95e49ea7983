import { admitAccounts } from '../authn/admission.ts';
import { preventEscalation } from '../authz/escalation.ts';
import type { Rbac } from '../authz/rbac.ts';
import type { Backend } from '../registry/generic/operation.ts';
import { admitIngresses } from '../registry/kinds/ingress.ts';
import { awaitUpkeep } from '../upkeep/start.ts';
import type { Upkeep } from '../upkeep/upkeep.ts';
import { namespaceLifecycle } from './namespace-lifecycle.ts';
import type { AdmissionPlugin } from './plugin.ts';
import { recordPolicyAuthors } from './policy/author.ts';
import { enforcePodSecurity, enforcePolicies } from './policy/gate.ts';
import { publishGuarded } from './policy/guarded.ts';

export interface PluginOptions {
  /** Where the API keeps its files. */
  readonly directory: string;
  readonly rbac: Rbac;
  /** Left out by a bare API, which has neither accounts nor default objects. */
  readonly upkeep: Upkeep | undefined;
  /** The caller's own plugins. */
  readonly extra: readonly AdmissionPlugin[];
  readonly onWarning: (error: unknown) => void;
}

/** The admission chain. Each phase runs through it from the top. */
export async function admissionPlugins(backend: Backend, options: PluginOptions): Promise<AdmissionPlugin[]> {
  const { directory, rbac, upkeep, extra, onWarning } = options;
  const { store } = backend;
  return [
    namespaceLifecycle(store),
    ...(upkeep ? [admitAccounts(store), admitIngresses(store), awaitUpkeep(upkeep)] : []),
    preventEscalation(rbac),
    enforcePodSecurity(backend, { rbac, onWarning }),
    enforcePolicies(backend, { rbac, onWarning }),
    await publishGuarded(store, { directory, onWarning }),
    ...extra,
    // The last to mutate, so that no policy can forge what it records.
    recordPolicyAuthors(rbac),
  ];
}
