import { type AddonKind, addonResources, crdResources } from '../../kube/machinery/schema/catalog.ts';
import type { CustomResourceDefinition as Definition } from '../../kube/types/apiextensions.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import { CRDS } from '../../kube/types/object-key.ts';
import { validateAddonAnnotations } from '../../kube/validation/annotations.ts';
import { resourceName } from '../errors.ts';
import type { Entry } from '../storage/history.ts';
import type { Kind, Kinds } from './kinds.ts';
import type { Registry } from './operation.ts';
import { crdStrategy } from './strategies/crd.ts';
import { type CrdVersion, customResourceStrategy } from './strategies/custom-resource.ts';

/** Serves the kinds of the stored CRDs, from now on. A kind has come or gone before the write of its CRD is answered. */
export function serveCustomResources({ store, kinds }: Pick<Registry, 'store' | 'kinds'>): void {
  const definitions = kinds.byName(CRDS);
  if (definitions) kinds.add(definitions, crdStrategy(kinds));
  const onChange = ({ before, after }: { before?: Entry; after?: Entry }): void => {
    const key = (after ?? before)?.key;
    if (key?.resource !== CRDS || kinds.isBuiltIn(key.name)) return;
    if (!after) kinds.removeCustom(key.name);
    else if (after.object.metadata?.generation !== before?.object.metadata?.generation) {
      const crd = after.object as Definition;
      const versions = (wanted: 'served' | 'storage'): Kind[] =>
        crd.spec.versions.filter((version) => version[wanted]).flatMap((version) => kindsOfVersion(crd, version));
      for (const stored of versions('storage')) kinds.addCustom(stored, versions('served'));
    }
  };
  for (const after of store.entries(CRDS)) onChange({ after });
  store.subscribe(onChange);
}

function kindsOfVersion(crd: Definition, version: CrdVersion): Kind[] {
  return crdResources({ ...crd, spec: { ...crd.spec, versions: [{ ...version, served: true }] } }).map((resource) => ({
    ...resource,
    name: resourceName(resource),
    listKind: crd.spec.names.listKind,
    strategy: customResourceStrategy(resource, version),
  }));
}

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
