// The CustomResourceDefinition kind. A CRD is established by the write that stores it.
import { errorMessage } from '../../../base/errors.ts';
import { parsePath } from '../../../client/jsonpath.ts';
import { establishCrd, withCrdCondition, withFinalizer } from '../../../kube/admission/prepare.ts';
import { Field, type Format } from '../../../kube/machinery/field.ts';
import type { Resource } from '../../../kube/machinery/schema/schema.ts';
import {
  CRD_CLEANUP_FINALIZER,
  type CustomResourceDefinition as Definition,
} from '../../../kube/types/apiextensions.ts';
import type { CrdVersion } from './custom-resource.ts';
import { NAME, type Strategy } from './strategy.ts';

interface ServedKinds {
  all(): (Resource & { name: string })[];
  isBuiltIn(name: string): boolean;
}

export function crdStrategy(kinds: ServedKinds): Strategy<Definition> {
  return {
    returnsDeletedObject: true,
    columns: [NAME, { name: 'Created At', type: 'date', cell: ({ metadata }) => metadata?.creationTimestamp ?? '' }],
    prepareForUpdate: establishCrd,
    allocate: (crd, others) => checkNames(crd, others, kinds),
    validate(crd) {
      const root = new Field(crd);
      for (const version of root.at('spec').list('versions')) validateVersion(version);
      return root.errors;
    },
    warnings: ({ metadata, spec }) => [
      ...(kinds.isBuiltIn(metadata?.name ?? '')
        ? [`${metadata?.name} is built in, so its CRD has no effect here`]
        : []),
      ...(spec.conversion?.strategy === 'Webhook'
        ? ['spec.conversion: no webhook is called here; each version shows the stored fields that its schema has']
        : []),
    ],
    prepareForDelete: (crd) => withCrdCondition(withFinalizer(crd, CRD_CLEANUP_FINALIZER), 'Terminating'),
  };
}

/** Within a group, a name must lead to one kind. */
function checkNames(crd: Field<Definition>, others: readonly Definition[], kinds: ServedKinds): void {
  const { metadata, spec } = crd.value;
  const siblings = [
    ...others.filter((other) => other.spec.group === spec.group).map((other) => other.spec.names),
    ...kinds.all().filter(({ group, name }) => group === spec.group && name !== metadata?.name),
  ];
  const taken = new Set(
    siblings.flatMap(({ kind, plural, singular, shortNames = [] }) => [kind, plural, singular, ...shortNames]),
  );
  const names = crd.at('spec').at('names');
  for (const name of [names.at('kind'), names.at('plural'), names.at('singular'), ...names.list('shortNames')]) {
    if (name.value && taken.has(name.value)) name.invalid(`is already in use in ${spec.group}`);
  }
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

/** The parts of a CRD's version that the server must be able to follow: its columns, and its paths into objects. */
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
