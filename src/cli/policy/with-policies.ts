import type { CheckResult } from '../../manifest/check.ts';

/** Passes checked objects through the policies that `--policy` names. Without it, the engine is never loaded. */
export async function withPolicies(checked: CheckResult, paths: readonly string[] | undefined): Promise<CheckResult> {
  if (!paths) return checked;
  const { applyPolicies } = await import('../../policy/check.ts');
  return applyPolicies(checked, paths);
}

/** Checks Kyverno's policies too, if there are any among the objects. */
export async function withPoliciesChecked(checked: CheckResult): Promise<CheckResult> {
  if (!checked.unknown.some(({ object }) => String(object['apiVersion']).includes('kyverno.io/'))) return checked;
  const { checkPolicyObjects } = await import('../../policy/check.ts');
  return checkPolicyObjects(checked);
}
