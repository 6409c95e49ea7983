import { redisDefinition } from '../../../addons/redis/api/kind.ts';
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

/**
 * The schema of `v1alpha1`. A second full schema would make the CRD too large for `kubectl apply`'s annotation, so the
 * operator validates these objects itself.
 */
const ANY_FIELDS = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };

export async function printDefinition({ output }: PrintFlags): Promise<void> {
  process.stdout.write((await getPrinter(output))(redisDefinition(ANY_FIELDS)));
}

export async function printObjects(
  paths: string[],
  { output, oneMachine = false, clusterDomain, namespace }: RenderFlags,
): Promise<void> {
  const checked = await checkPaths(paths, { addonKinds: ADDON_KINDS, defaultFeatureGates: true });
  const rendered = renderChecked(checked.objects, { oneMachine, clusterDomain }, namespace);
  const { objects } = rendered;
  const diagnostics = [...checked.diagnostics, ...rendered.diagnostics];
  process.stderr.write(renderDiagnostics(diagnostics, { color: process.stderr.isTTY && process.stderr.hasColors() }));
  const errors = diagnostics.filter(({ severity }) => severity === 'error').length;
  if (errors > 0) throw new LxpodError('invalid', `${errors} ${errors === 1 ? 'error' : 'errors'} in the manifests`);
  if (objects.length === 0)
    throw new LxpodError('invalid', `there is no RedisEnterpriseCluster in ${paths.join(', ')}`);
  const format = await getPrinter(output);
  process.stdout.write(output === 'json' ? format(objects) : objects.map((each: KubeObject) => format(each)).join(''));
}
