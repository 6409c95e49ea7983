// The strategy of CustomResourceDefinitions.
import { errorMessage } from '../../../base/errors.ts';
import { parsePath } from '../../../client/jsonpath.ts';
import { withFinalizer, withStoredVersion } from '../../../kube/admission/prepare.ts';
import { Field, type Format } from '../../../kube/machinery/field.ts';
import type { Resource } from '../../../kube/machinery/schema/schema.ts';
import {
  CRD_CLEANUP_FINALIZER,
  type CustomResourceDefinition,
  hasNameConflict,
} from '../../../kube/types/apiextensions.ts';
import { findCrdMistakes } from '../../../kube/validation/custom/crd-mistakes.ts';
import type { Store } from '../../storage/store.ts';
import { acceptedNames, acceptNames, asTerminating, type Names } from './crd-status.ts';
import type { CrdVersion } from './custom-resource.ts';
import type { Strategy } from './strategy.ts';

type Crd = CustomResourceDefinition;

interface ServedKinds {
  all(): (Resource & { name: string })[];
  isBuiltIn(name: string): boolean;
}

export function crdStrategy(kinds: ServedKinds, store: Pick<Store, 'entries'>): Strategy<Crd> {
  return {
    returnsDeletedObject: true,
    prepareForUpdate: withStoredVersion,
    allocate: (crd, others, old) => acceptNames(crd, siblingNames(crd.value, others, kinds), old),
    validate(crd, old) {
      const root = new Field(crd);
      for (const version of root.at('spec').list('versions')) validateVersion(version);
      if (old) validateStoredVersions(root, old);
      if (old && root.errors.length === 0) validateRemovedVersions(root, old, store);
      return root.errors;
    },
    findTypos: findCrdMistakes,
    warnings: (crd) => [
      kinds.isBuiltIn(crd.metadata?.name ?? '') && `${crd.metadata?.name} is built in, so its CRD has no effect here`,
      hasNameConflict(crd) && `spec.names: not accepted while another kind in ${crd.spec.group} has one of them`,
    ],
    prepareForDelete: (crd) => asTerminating(withFinalizer(crd, CRD_CLEANUP_FINALIZER)),
  };
}

/** The names of the other kinds in the CRD's group. */
function siblingNames({ metadata, spec }: Crd, others: readonly Crd[], kinds: ServedKinds): Names[] {
  return [
    ...others.filter((other) => other.spec.group === spec.group).map(acceptedNames),
    ...kinds
      .all()
      .filter(({ group, name }) => group === spec.group && name !== metadata?.name && kinds.isBuiltIn(name)),
  ];
}

/** A version that may still hold objects must stay in the spec. What was already wrong in `old` is let through. */
function validateStoredVersions(crd: Field<Crd>, old: Crd): void {
  const field = crd.at('status').at('storedVersions').or([]);
  const storage = crd.value.spec.versions.find((version) => version.storage)?.name;
  if (field.value.length === 0) return field.invalid('must have at least one stored version');
  if (storage && !field.value.includes(storage)) field.invalid(`must have the storage version ${storage}`);
  for (const item of field.items()) {
    const { value } = item;
    if (hasVersion(crd.value, value) || (old.status?.storedVersions?.includes(value) && !hasVersion(old, value)))
      continue;
    item.invalid(
      `missing from spec.versions; ${value} was previously a storage version, and must remain in spec.versions until a storage migration ensures no data remains persisted in ${value} and removes ${value} from status.storedVersions`,
    );
  }
}

/**
 * An object that was written before its CRD had a webhook is in the version that wrote it, which `storedVersions` may not
 * list. Without that version, its fields could not be converted.
 */
function validateRemovedVersions(crd: Field<Crd>, old: Crd, store: Pick<Store, 'entries'>): void {
  const { metadata: { name = '' } = {}, spec } = crd.value;
  if (spec.conversion?.strategy !== 'Webhook') return;
  for (const version of old.spec.versions.filter((each) => !hasVersion(crd.value, each.name))) {
    if (store.entries(name).some(({ object }) => object.apiVersion === `${spec.group}/${version.name}`))
      crd
        .at('spec')
        .at('versions')
        .invalid(`must have ${version.name} until the objects stored in it have been written again`);
  }
}

function hasVersion({ spec }: Crd, version: string): boolean {
  return spec.versions.some(({ name }) => name === version);
}

const jsonPathFormat: Format = (path) => {
  try {
    parsePath(path);
    return path.startsWith('.') ? undefined : 'must be a JSONPath starting with .';
  } catch (error) {
    return errorMessage(error);
  }
};

function pathUnder(...roots: string[]): Format {
  const pattern = new RegExp(`^\\.(${roots.join('|')})(\\.[^.[\\]]+)+$`);
  return (path) => (pattern.test(path) ? undefined : `should be a json path under .${roots.join(' or .')}`);
}

/** Validates the printer columns and the JSON paths, which the server evaluates on custom resources. */
function validateVersion(version: Field<CrdVersion>): void {
  for (const column of version.list('additionalPrinterColumns')) {
    column.at('name').require();
    column.at('type').requireOneOf(['boolean', 'date', 'integer', 'number', 'string']);
    column.at('jsonPath').requireMatch(jsonPathFormat);
  }
  for (const field of version.list('selectableFields')) field.at('jsonPath').requireMatch(jsonPathFormat);
  const scale = version.get('subresources')?.get('scale');
  scale?.at('specReplicasPath').requireMatch(pathUnder('spec'));
  scale?.at('statusReplicasPath').requireMatch(pathUnder('status'));
  scale?.get('labelSelectorPath')?.match(pathUnder('spec', 'status'));
}
