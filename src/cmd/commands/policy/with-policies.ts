import type { CheckedObject, CheckResult } from '../../../kube/manifest/check.ts';

const asksForStandard = ({ object: { kind, metadata } }: CheckedObject): boolean =>
  kind === 'Namespace' && Object.keys(metadata?.labels ?? {}).some((key) => key.startsWith('pod-security.'));

/**
 * Passes checked objects through the policies that `--policy` names, and the Pod Security labels of the Namespaces
 * among them. With neither, the engine is never loaded.
 */
export async function withPolicies(checked: CheckResult, paths: readonly string[] | undefined): Promise<CheckResult> {
  if (!paths && !checked.objects.some(asksForStandard)) return checked;
  const { applyPolicies } = await import('../../../kube/policy/offline/check.ts');
  return applyPolicies(checked, paths);
}

/** Checks Kyverno's policies too, if there are any among the objects. */
export async function withPoliciesChecked(checked: CheckResult): Promise<CheckResult> {
  if (!checked.unknown.some(({ object }) => String(object['apiVersion']).includes('kyverno.io/'))) return checked;
  const { checkPolicyObjects } = await import('../../../kube/policy/offline/check.ts');
  return checkPolicyObjects(checked);
}
