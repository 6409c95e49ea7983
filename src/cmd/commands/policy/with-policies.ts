import { Catalog } from '../../../kube/machinery/schema/catalog.ts';
import type { CheckedObject, CheckResult } from '../../../kube/manifest/check.ts';
import { ADDON_KINDS } from '../../cli/addon-kinds.ts';

const asksForStandard = ({ object: { kind, metadata } }: CheckedObject): boolean =>
  kind === 'Namespace' && Object.keys(metadata?.labels ?? {}).some((key) => key.startsWith('pod-security.'));

/**
 * Applies the policies that `--policy` names, and the Pod Security labels of the Namespaces among the objects. With
 * neither, the policy engine is not loaded.
 */
export async function withPolicies(checked: CheckResult, paths: readonly string[] | undefined): Promise<CheckResult> {
  if (!paths && !checked.objects.some(asksForStandard)) return checked;
  const { applyPolicies } = await import('../../../kube/policy/offline/check.ts');
  return applyPolicies(checked, paths, new Catalog(ADDON_KINDS));
}

/** Validates the Kyverno policies among the objects. Without any, the policy engine is not loaded. */
export async function withPoliciesChecked(checked: CheckResult): Promise<CheckResult> {
  if (!checked.unknown.some(({ object }) => String(object['apiVersion']).includes('kyverno.io/'))) return checked;
  const { checkPolicyObjects } = await import('../../../kube/policy/offline/check.ts');
  return checkPolicyObjects(checked);
}
