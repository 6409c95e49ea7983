import { existsSync } from 'node:fs';
import { exportPods, exportWarnings } from '../../../addons/terraform/export.ts';
import { LxpodError } from '../../../base/errors.ts';
import { formatValue } from '../../../base/json.ts';
import { Catalog } from '../../../kube/machinery/schema/catalog.ts';
import { toDiagnostic } from '../../../kube/manifest/check.ts';
import type { Manifest } from '../../../kube/manifest/read.ts';
import { type Pod, PODS } from '../../../kube/types/core.ts';
import { decodeAndValidate } from '../../../kube/validation/create.ts';
import { reportDiagnostics } from '../../cli/diagnostics.ts';
import { printWarning } from '../../cli/messages.ts';
import { withApi } from '../../cli/resource/connect.ts';
import { errorAt, readManifestFiles } from '../../cli/resource/manifests.ts';

/** Prints nothing unless every source is valid. */
export async function printResources(sources: readonly string[], { namespace }: { namespace?: string }): Promise<void> {
  const podNameIn = (source: string): string | undefined =>
    existsSync(source) || /\.(ya?ml|json)$/i.test(source) ? undefined : /^(?:po|pods?)\/([^/]+)$/i.exec(source)?.[1];
  const files = sources.filter((source) => !podNameIn(source));
  const names = sources.flatMap((source) => podNameIn(source) ?? []);
  const pods = files.length > 0 ? await readPods(files, namespace) : [];
  if (names.length > 0) {
    await withApi(async ({ client }) => {
      for (const name of names) pods.push(await client.resource(PODS, namespace ?? 'default').get(name));
    });
  }
  if (process.exitCode) return;
  for (const pod of pods) {
    for (const warning of exportWarnings(pod))
      printWarning(`pod/${pod.metadata?.name ?? pod.metadata?.generateName}: ${warning}`);
  }
  process.stdout.write(exportPods(pods));
}

async function readPods(filename: readonly string[], namespace: string | undefined): Promise<Pod[]> {
  const { manifests, diagnostics } = await readManifestFiles({ filename });
  const pods: Pod[] = [];
  const others: Manifest[] = [];
  for (const manifest of manifests) {
    const { kind, apiVersion } = manifest.object;
    // A near miss such as "pods" is validated, so that it is reported as an error and not skipped as another kind.
    if (typeof kind === 'string' && !/^\W*pods?\W*$/i.test(kind.normalize('NFKC'))) {
      others.push(manifest);
      continue;
    }
    const { errors, known } = decodeAndValidate(manifest.object, { catalog: new Catalog() });
    diagnostics.push(...errors.map((error) => toDiagnostic(manifest, error)));
    const pod: Pod | undefined = known?.object;
    const own = pod?.metadata?.namespace;
    if (pod) pods.push({ ...pod, metadata: { ...pod.metadata, namespace: own ?? namespace } });
    else if (errors.length === 0) {
      diagnostics.push(
        errorAt(manifest, ['kind'], `${formatValue(kind)} in ${formatValue(apiVersion)} is not "Pod" in "v1"`),
      );
    }
    if (own && namespace && own !== namespace) {
      diagnostics.push(errorAt(manifest, ['metadata', 'namespace'], `"${own}" is not the namespace that -n names`));
    }
  }
  reportDiagnostics(diagnostics);
  for (const each of others)
    printWarning(
      `${each.file}:${each.locate().line}: the kind ${formatValue(each.object.kind)} is not Pod, so this is left out`,
    );
  if (pods.length === 0) throw new LxpodError('not-found', `there is no Pod in ${filename.join(', ')}`);
  return pods;
}
