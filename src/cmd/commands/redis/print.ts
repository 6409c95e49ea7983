import { redisDefinition } from '../../../addons/redis/api/definition.ts';
import { renderChecked } from '../../../addons/redis/check.ts';
import { LxpodError } from '../../../base/errors.ts';
import { checkPaths } from '../../../kube/manifest/check.ts';
import { renderDiagnostics } from '../../../kube/manifest/report.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { ADDON_KINDS } from '../../cli/addon-kinds.ts';
import { getPrinter } from '../../cli/printers/printers.ts';

export interface PrintFlags {
  readonly output: 'yaml' | 'json';
}

export interface RenderFlags extends PrintFlags {
  readonly oneMachine?: boolean;
  readonly clusterDomain: string;
  readonly namespace?: string;
}

/** With the schema twice, the CRD would outgrow the annotation in which `kubectl apply` keeps it. The operator checks these. */
const ANY_FIELDS = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };

export async function printDefinition({ output }: PrintFlags): Promise<void> {
  process.stdout.write((await getPrinter(output))(redisDefinition(ANY_FIELDS)));
}

export async function printObjects(
  paths: string[],
  { output, oneMachine = false, clusterDomain, namespace }: RenderFlags,
): Promise<void> {
  const checked = await checkPaths(paths, { addonKinds: ADDON_KINDS, defaultFeatureGates: true });
  const { objects, findings: more } = renderChecked(checked.objects, { oneMachine, clusterDomain }, namespace);
  const findings = [...checked.diagnostics, ...more];
  process.stderr.write(renderDiagnostics(findings, { color: process.stderr.isTTY && process.stderr.hasColors() }));
  const errors = findings.filter(({ severity }) => severity === 'error').length;
  if (errors > 0) throw new LxpodError('invalid', `${errors} ${errors === 1 ? 'error' : 'errors'} in the manifests`);
  if (objects.length === 0)
    throw new LxpodError('invalid', `there is no RedisEnterpriseCluster in ${paths.join(', ')}`);
  const format = await getPrinter(output);
  process.stdout.write(output === 'json' ? format(objects) : objects.map((each: KubeObject) => format(each)).join(''));
}
