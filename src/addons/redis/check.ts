// Renders the clusters in checked manifests and validates the result, for `lxpod check` and `lxpod redis render`. The
// kind's schema accepts many values that are invalid in a Pod.
import type { JsonObject } from '../../base/json.ts';
import { addonResources, Catalog } from '../../kube/machinery/schema/catalog.ts';
import type { CheckedObject } from '../../kube/manifest/check.ts';
import type { Diagnostic } from '../../kube/manifest/diagnostic.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import { decodeAndValidate } from '../../kube/validation/create.ts';
import { REDIS_CLUSTER_KIND } from './api/kind.ts';
import { findNoEffectFields } from './api/no-effect-fields.ts';
import type { RedisCluster } from './api/types.ts';
import { type Target, toRenderInput } from './render/input.ts';
import { render } from './render/render.ts';

interface Rendered {
  readonly objects: KubeObject[];
  /** The problems that checking the manifests alone doesn't find. */
  readonly diagnostics: Diagnostic[];
}

export function renderChecked(checked: readonly CheckedObject[], target: Target, namespace?: string): Rendered {
  const objects: KubeObject[] = [];
  const diagnostics: Diagnostic[] = [];
  const catalog = new Catalog();
  for (const { object: given, manifest, resource } of checked) {
    if (!addonResources(REDIS_CLUSTER_KIND).includes(resource)) continue;
    const cluster = { ...given, metadata: { namespace, ...given.metadata } } as RedisCluster;
    const known = new Set(findNoEffectFields(cluster.spec).map(({ field }) => field.name));
    for (const { field, reason } of findNoEffectFields(cluster.spec, target)) {
      if (known.has(field.name)) continue;
      const warning = { rule: 'NoEffect', field: field.name, message: `has no effect: ${reason}` };
      diagnostics.push(manifest.diagnostic(field.path, { severity: 'warning', ...warning }));
    }
    // An invalid label is in every object, but is reported once.
    const reported = new Set<string>();
    for (const object of render(toRenderInput(cluster, target))) {
      objects.push(object);
      for (const error of decodeAndValidate(object as JsonObject, { catalog, warn: () => {} }).errors) {
        if (reported.has(error.message)) continue;
        reported.add(error.message);
        const message = `its ${object.kind} ${object.metadata?.name} would be refused: ${error.field}: ${error.message}`;
        const details = { rule: 'Rendered', field: 'spec', message, hint: error.hint };
        diagnostics.push(manifest.diagnostic(['spec'], { severity: 'error', ...details }, 'key'));
      }
    }
  }
  return { objects, diagnostics };
}
