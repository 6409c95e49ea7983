import type { LoopbackClient, LoopbackOptions } from '../../client/controller/loopback.ts';
import type { Manager } from '../../client/controller/manager.ts';
import { BUILT_IN_RESOURCES, crdResources } from '../../kube/machinery/schema/catalog.ts';
import type { CelPolicySpec } from '../../kube/policy/cel-policy/spec.ts';
import { checkPolicyTypes } from '../../kube/policy/cel-policy/type-checking.ts';
import type { CustomResourceDefinition } from '../../kube/types/apiextensions.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import { CRDS } from '../../kube/types/object-key.ts';

type Policy = KubeObject & { spec?: CelPolicySpec; status?: { observedGeneration?: number } };

const POLICIES = 'validatingadmissionpolicies.admissionregistration.k8s.io';

/** Checks the types in each ValidatingAdmissionPolicy when its spec changes, and reports the mistakes in its status. */
export async function startPolicyStatusController(manager: Manager, { loopback }: LoopbackOptions): Promise<void> {
  const client = loopback.withoutPolicies();
  manager
    .controller({ subject: 'the status of the policy', reconcile: (name) => reconcile(client, name) })
    .watches(client.source(POLICIES), ({ key }) => [key.name]);
}

async function reconcile(client: LoopbackClient, name: string): Promise<void> {
  const current = client.get({ resource: POLICIES, namespace: '', name });
  const { metadata, spec, status }: Policy = current?.object ?? {};
  if (!current || !spec || status?.observedGeneration === metadata?.generation) return;
  const custom = client.list(CRDS).flatMap(({ object }) => crdResources(object as CustomResourceDefinition));
  const expressionWarnings = checkPolicyTypes(spec, [...BUILT_IN_RESOURCES, ...custom]);
  const typeChecking = expressionWarnings.length > 0 ? { expressionWarnings } : {};
  const checked = { ...status, observedGeneration: metadata?.generation, typeChecking };
  await client.update(current, (policy) => ({ ...policy, status: checked }), 'status');
}
