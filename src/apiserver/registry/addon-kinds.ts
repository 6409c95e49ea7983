import { type AddonKind, addonResources } from '../../kube/machinery/schema/catalog.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import { validateAddonAnnotations } from '../../kube/validation/annotations.ts';
import type { Kinds } from './kinds.ts';
import { customResourceStrategy } from './strategies/custom-resource.ts';

/** Serves an add-on's kind as a custom resource, but with no CRD object that a user could change or delete. */
export function serveAddonKind(kinds: Kinds, addon: AddonKind): void {
  const hooks = {
    findTypos: (object: KubeObject) => validateAddonAnnotations(object, addon),
    warnings: (object: KubeObject) =>
      addon
        .findNoEffectFields(object, { oneMachine: true })
        .map(({ field, reason }) => `${field.name}: has no effect: ${reason}`),
  };
  for (const version of addon.crd().spec.versions) {
    const resource = addonResources(addon).find((each) => each.version === version.name);
    if (resource) kinds.add(resource, { ...customResourceStrategy(resource, version), ...hooks });
  }
}
