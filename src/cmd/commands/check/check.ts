import { REDIS_KIND } from '../../../addons/redis/api/kind.ts';
import { pluralize } from '../../../base/text.ts';
import { checkPaths, type CheckResult } from '../../../kube/manifest/check.ts';
import { renderJson, renderSarif } from '../../../kube/manifest/report.ts';
import { ADDON_KINDS } from '../../cli/addon-kinds.ts';
import { printDiagnostics } from '../../cli/diagnostics.ts';
import { withPolicies, withPoliciesChecked } from '../policy/with-policies.ts';

export interface CheckFlags {
  readonly crd?: string[];
  readonly policy?: string[];
  readonly output: 'text' | 'json' | 'sarif';
}

/** Checks the objects that a Redis cluster would create. The API accepts the cluster, so errors become warnings. */
async function withRedisRendered(checked: CheckResult): Promise<CheckResult> {
  if (!checked.objects.some(({ resource }) => resource.kind === REDIS_KIND)) return checked;
  const { renderChecked } = await import('../../../addons/redis/check.ts');
  const { diagnostics } = renderChecked(checked.objects, { oneMachine: false, clusterDomain: 'cluster.local' });
  const warnings = diagnostics.map((each) => ({ ...each, severity: 'warning' as const }));
  return { ...checked, diagnostics: [...checked.diagnostics, ...warnings] };
}

export async function check(paths: string[], { crd, policy, output }: CheckFlags): Promise<void> {
  const checked = await checkPaths(paths, { addonKinds: ADDON_KINDS, crdPaths: crd, defaultFeatureGates: true });
  const validated = await withPoliciesChecked(await withRedisRendered(checked));
  const { diagnostics, count } = await withPolicies(validated, policy);
  const errors = diagnostics.filter(({ severity }) => severity === 'error').length;
  if (errors > 0) process.exitCode = 1;
  if (output !== 'text') {
    process.stdout.write(output === 'json' ? renderJson(diagnostics) : renderSarif(diagnostics));
    return;
  }
  printDiagnostics(diagnostics, process.stdout);
  const counts = [
    pluralize(count, 'object'),
    pluralize(errors, 'error'),
    pluralize(diagnostics.length - errors, 'warning'),
  ];
  process.stdout.write(`${diagnostics.length > 0 ? '\n' : ''}${counts.join(', ')}\n`);
}
