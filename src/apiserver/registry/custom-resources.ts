import { crdResources } from '../../kube/machinery/schema/catalog.ts';
import type { CustomResourceDefinition as Definition } from '../../kube/types/apiextensions.ts';
import { resourceName } from '../errors.ts';
import type { Entry } from '../storage/history.ts';
import type { Kind } from './kinds.ts';
import type { Registry } from './operation.ts';
import { CRDS, crdStrategy } from './strategies/crd.ts';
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
