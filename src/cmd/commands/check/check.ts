import { REDIS_KIND } from '../../../addons/redis/api/kind.ts';
import { checkPaths, type CheckResult } from '../../../kube/manifest/check.ts';
import { renderDiagnostics, renderJson, renderSarif } from '../../../kube/manifest/report.ts';
import { ADDON_KINDS } from '../../cli/addon-kinds.ts';
import { withPolicies, withPoliciesChecked } from '../policy/with-policies.ts';

export interface CheckFlags {
  readonly crd?: string[];
  readonly policy?: string[];
  readonly output: 'text' | 'json' | 'sarif';
}

const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;

/**
 * Checks the objects that a Redis cluster would create. The API accepts the cluster itself, so their errors are
 * warnings.
 */
async function withRedisRendered(checked: CheckResult): Promise<CheckResult> {
  if (!checked.objects.some(({ resource }) => resource.kind === REDIS_KIND)) return checked;
  const { renderChecked } = await import('../../../addons/redis/check.ts');
  const { diagnostics: findings } = renderChecked(checked.objects, {
    oneMachine: false,
    clusterDomain: 'cluster.local',
  });
  return {
    ...checked,
    diagnostics: [...checked.diagnostics, ...findings.map((each) => ({ ...each, severity: 'warning' as const }))],
  };
}

export async function check(paths: string[], { crd, policy, output }: CheckFlags): Promise<void> {
  const checked = await checkPaths(paths, { addonKinds: ADDON_KINDS, crdPaths: crd, defaultFeatureGates: true });
  const { diagnostics: findings, count } = await withPolicies(
    await withPoliciesChecked(await withRedisRendered(checked)),
    policy,
  );
  const errors = findings.filter(({ severity }) => severity === 'error').length;
  if (errors > 0) process.exitCode = 1;
  if (output !== 'text') {
    process.stdout.write(output === 'json' ? renderJson(findings) : renderSarif(findings));
    return;
  }
  const color = process.stdout.isTTY && process.stdout.hasColors();
  const summary = `${counted(count, 'object')}, ${counted(errors, 'error')}, ${counted(findings.length - errors, 'warning')}\n`;
  process.stdout.write(findings.length > 0 ? `${renderDiagnostics(findings, { color })}\n${summary}` : summary);
}
