import { type AddonKind, addonResources, crdResources } from '../../kube/machinery/schema/catalog.ts';
import type { CustomResourceDefinition } from '../../kube/types/apiextensions.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import { CRDS } from '../../kube/types/object-key.ts';
import { validateAddonAnnotations } from '../../kube/validation/annotations.ts';
import type { Change } from '../storage/store.ts';
import { type Kind, type Kinds, toKind } from './kinds.ts';
import type { Registry } from './operation.ts';
import { crdStrategy } from './strategies/crd.ts';
import { type CrdVersion, customResourceStrategy } from './strategies/custom-resource.ts';

/** Keeps `kinds` in step with the stored CRDs. A kind is added or removed before the write of its CRD is answered. */
export function serveCustomResources({ store, kinds }: Pick<Registry, 'store' | 'kinds'>): void {
  const crds = kinds.byName(CRDS);
  if (crds) kinds.add(crds, crdStrategy(kinds));
  const onChange = ({ before, after }: Partial<Change>): void => {
    const key = (after ?? before)?.key;
    if (key?.resource !== CRDS || kinds.isBuiltIn(key.name)) return;
    if (!after) kinds.removeCustom(key.name);
    else if (after.object.metadata?.generation !== before?.object.metadata?.generation) {
      const crd = after.object as CustomResourceDefinition;
      const versions = (wanted: 'served' | 'storage'): Kind[] =>
        crd.spec.versions.filter((version) => version[wanted]).flatMap((version) => kindsOfVersion(crd, version));
      for (const stored of versions('storage')) kinds.addCustom(stored, versions('served'));
    }
  };
  for (const after of store.entries(CRDS)) onChange({ after });
  store.subscribe(onChange);
}

function kindsOfVersion(crd: CustomResourceDefinition, version: CrdVersion): Kind[] {
  const resources = crdResources({ ...crd, spec: { ...crd.spec, versions: [{ ...version, served: true }] } });
  const { listKind } = crd.spec.names;
  return resources.map((resource) => ({ ...toKind(resource, customResourceStrategy(resource, version)), listKind }));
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
