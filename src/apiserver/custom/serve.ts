import { resourcesOf } from '../../kube/manifest/catalog.ts';
import type { CustomResourceDefinition as Definition } from '../../kube/manifest/kinds.ts';
import { resourceName } from '../refusals.ts';
import type { Backend } from '../registry/generic/operation.ts';
import type { Kind } from '../registry/kinds/served.ts';
import type { Entry } from '../storage/history.ts';
import { customBehaviour, type Version } from './behaviour.ts';
import { definitionBehaviour, DEFINITIONS } from './definition.ts';

/** Serves the kinds of the stored CRDs, from now on. A kind has come or gone before the write of its CRD is answered. */
export function serveCustomKinds({ store, kinds }: Pick<Backend, 'store' | 'kinds'>): void {
  const definitions = kinds.named(DEFINITIONS);
  if (definitions) kinds.add(definitions, definitionBehaviour(kinds));
  const notice = ({ before, after }: { before?: Entry; after?: Entry }): void => {
    const key = (after ?? before)?.key;
    if (key?.resource !== DEFINITIONS || kinds.isBuiltIn(key.name)) return;
    if (!after) kinds.undefine(key.name);
    else if (after.object.metadata?.generation !== before?.object.metadata?.generation) {
      const crd = after.object as Definition;
      const versions = (wanted: 'served' | 'storage'): Kind[] =>
        crd.spec.versions.filter((version) => version[wanted]).flatMap((version) => kindOf(crd, version));
      for (const stored of versions('storage')) kinds.define(stored, versions('served'));
    }
  };
  for (const after of store.entries(DEFINITIONS)) notice({ after });
  store.subscribe(notice);
}

function kindOf(crd: Definition, version: Version): Kind[] {
  return resourcesOf({ ...crd, spec: { ...crd.spec, versions: [{ ...version, served: true }] } }).map((resource) => ({
    ...resource,
    name: resourceName(resource),
    listKind: crd.spec.names.listKind,
    behaviour: customBehaviour(resource, version),
  }));
}
