import type { CheckResult } from '../../manifest/check.ts';

/** Passes checked objects through the policies that `--policy` names. Without it, the engine is never loaded. */
export async function withPolicies(checked: CheckResult, paths: readonly string[] | undefined): Promise<CheckResult> {
  if (!paths) return checked;
  const { applyPolicies } = await import('../../policy/check.ts');
  return applyPolicies(checked, paths);
}
