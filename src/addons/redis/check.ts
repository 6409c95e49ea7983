// Renders checked manifests, and judges the result as the API would: much that a Pod may not have fits the kind's schema.
import type { JsonObject } from '../../base/json.ts';
import { addonResources, Catalog } from '../../kube/machinery/schema/catalog.ts';
import type { CheckedObject } from '../../kube/manifest/check.ts';
import type { Diagnostic } from '../../kube/manifest/diagnostic.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import { decodeAndValidate } from '../../kube/validation/create.ts';
import { REDIS_CLUSTER_KIND } from './api/kind.ts';
import { findNoEffectFields } from './api/no-effect-fields.ts';
import type { RedisCluster } from './api/types.ts';
import type { Target } from './render/input.ts';
import { render, toRenderInput } from './render/render.ts';

export interface Rendered {
  readonly objects: KubeObject[];
  /** Those that checking the manifests alone doesn't give. */
  readonly findings: Diagnostic[];
}

export function renderChecked(checked: readonly CheckedObject[], target: Target, namespace?: string): Rendered {
  const rendered: Rendered = { objects: [], findings: [] };
  const catalog = new Catalog();
  for (const { object: given, manifest } of checked.filter(({ resource }) =>
    addonResources(REDIS_CLUSTER_KIND).includes(resource),
  )) {
    const cluster = { ...given, metadata: { namespace, ...given.metadata } } as RedisCluster;
    const known = new Set(findNoEffectFields(cluster.spec).map(({ field }) => field.name));
    for (const { field, reason } of findNoEffectFields(cluster.spec, target).filter(
      (each) => !known.has(each.field.name),
    )) {
      const message = `has no effect: ${reason}`;
      rendered.findings.push(
        manifest.diagnostic(field.path, { severity: 'warning', rule: 'NoEffect', field: field.name, message }),
      );
    }
    const reported = new Set<string>();
    for (const object of render(toRenderInput(cluster, target))) {
      rendered.objects.push(object);
      for (const fault of decodeAndValidate(object as JsonObject, { catalog, warn: () => {} }).errors) {
        // A bad label is in every object.
        if (reported.has(fault.message)) continue;
        reported.add(fault.message);
        const message = `its ${object.kind} ${object.metadata?.name} would be refused: ${fault.field}: ${fault.message}`;
        rendered.findings.push(
          manifest.diagnostic(
            ['spec'],
            { severity: 'error', rule: 'Rendered', field: 'spec', message, hint: fault.hint },
            'key',
          ),
        );
      }
    }
  }
  return rendered;
}
