// What `apply` can find out about manifests without the API, and so can point at with a line and a hint.
import { Catalog } from '../../../kube/machinery/schema/catalog.ts';
import { toDiagnostic } from '../../../kube/manifest/check.ts';
import type { Diagnostic } from '../../../kube/manifest/diagnostic.ts';
import type { Manifest } from '../../../kube/manifest/read.ts';
import type { CustomResourceDefinition } from '../../../kube/types/apiextensions.ts';
import type { Pod } from '../../../kube/types/core.ts';
import { validateLxpodAnnotations } from '../../../kube/validation/annotations.ts';
import { decodeAndValidate } from '../../../kube/validation/create.ts';
import { findUnsupportedFields } from '../../../kube/validation/pod-fields.ts';
import { ADDON_KINDS } from '../../cli/addon-kinds.ts';
import { errorAt } from '../../cli/resource/manifests.ts';

export type FieldValidation = 'Strict' | 'Warn' | 'Ignore';

export function isDefinition({ object }: Manifest): boolean {
  return object.apiVersion === 'apiextensions.k8s.io/v1' && object.kind === 'CustomResourceDefinition';
}

/** The built-in kinds, and those of the sound CRDs among these manifests. */
export function catalogOf(manifests: readonly Manifest[]): Catalog {
  const catalog = new Catalog(ADDON_KINDS);
  for (const { object } of manifests.filter(isDefinition)) {
    const { errors: faults, known } = decodeAndValidate(object, { catalog, warn: () => {} });
    if (known && faults.every(({ type }) => type === 'Unknown')) catalog.add(known.object as CustomResourceDefinition);
  }
  return catalog;
}

export function checkManifest(manifest: Manifest, catalog: Catalog, unknownFields: FieldValidation): Diagnostic[] {
  // Whether a kind exists is for the server to say, and it gives the warnings too.
  const { errors: faults, known } = decodeAndValidate(manifest.object, { catalog, warn: () => {} });
  if (known && unknownFields !== 'Ignore')
    faults.push(...validateLxpodAnnotations(known.object, catalog.findAddon(known.object)));
  const pod: Pod | undefined = known?.resource.group === '' && known.resource.kind === 'Pod' ? known.object : undefined;
  const refused = findUnsupportedFields(pod?.spec).filter(({ status }) => status === 'refused');
  return [
    ...faults
      .filter(({ type }) => type !== 'Unknown' || unknownFields === 'Strict')
      .map((fault) => toDiagnostic(manifest, fault)),
    ...refused.map(({ path, message }) =>
      errorAt(manifest, ['spec', ...path], message, '`lxpod fields` lists what works.'),
    ),
  ];
}
