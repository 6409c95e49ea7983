import { isDeepStrictEqual } from 'node:util';
import { type AdmissionScope, writeAdmissionScope } from '../../../base/state/admission-scope.ts';
import { getNamespaceStandards } from '../../../kube/policy/pod-security/admission.ts';
import { MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS, type WebhookConfiguration } from '../../../kube/types/admission.ts';
import { LIMIT_RANGES, QUOTAS } from '../../../kube/types/object-key.ts';
import type { AdmissionPlugin } from '../../registry/admission.ts';
import type { Store } from '../../storage/store.ts';
import { POLICY_RESOURCES } from './kinds.ts';

/** What governs a namespace's Pods. Exceptions and bindings have no effect on their own. */
const POLICIES = [...POLICY_RESOURCES, LIMIT_RANGES, QUOTAS].filter(
  (name) => !/^policyexceptions\.|bindings\./.test(name),
);
const WEBHOOKS = [MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS];

/** Maintains the file that tells `lxpod run` where admission applies. It is updated before a write is answered. */
export async function publishAdmissionScope(
  store: Store,
  { directory, onWarning }: { directory: string; onWarning: (error: unknown) => void },
): Promise<AdmissionPlugin> {
  let published: AdmissionScope | undefined;
  let publishing = Promise.resolve();
  const publish = async (): Promise<void> => {
    const scope = computeScope(store);
    if (isDeepStrictEqual(scope, published)) return;
    await writeAdmissionScope(directory, scope);
    published = scope;
  };
  const update = (): Promise<void> => (publishing = publishing.then(publish).catch(onWarning));
  await update();
  return {
    async afterCommit({ kind }) {
      if (kind.name === 'namespaces' || POLICIES.includes(kind.name) || WEBHOOKS.includes(kind.name)) await update();
    },
  };
}

function computeScope(store: Store): AdmissionScope {
  const policyNamespaces = POLICIES.flatMap((resource) => store.entries(resource)).map(({ key }) => key.namespace);
  const labelled = store
    .entries('namespaces')
    .filter(({ object }) => getNamespaceStandards(object.metadata?.labels).enforce.level !== 'privileged')
    .map(({ key }) => key.name);
  const webhooks = WEBHOOKS.flatMap((resource) => store.objects(resource));
  return {
    everywhere: policyNamespaces.includes('') || webhooks.some(mayMatchCoreGroup),
    namespaces: [...new Set([...policyNamespaces, ...labelled])].filter(Boolean).sort(),
  };
}

/** A run without the daemon has only objects of the core group, so an operator's webhook for its own kinds doesn't count. */
function mayMatchCoreGroup({ webhooks = [] }: WebhookConfiguration): boolean {
  const groups = webhooks.flatMap(({ rules = [] }) => rules).flatMap(({ apiGroups = [] }) => apiGroups);
  return groups.includes('') || groups.includes('*');
}
