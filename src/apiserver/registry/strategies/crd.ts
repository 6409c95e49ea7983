// The strategy of CustomResourceDefinitions. No controller establishes a CRD: the write that stores it does.
import { errorMessage } from '../../../base/errors.ts';
import { parsePath } from '../../../client/jsonpath.ts';
import { establishCrd, withCrdCondition, withFinalizer } from '../../../kube/admission/prepare.ts';
import { Field, type Format } from '../../../kube/machinery/field.ts';
import type { Resource } from '../../../kube/machinery/schema/schema.ts';
import { CRD_CLEANUP_FINALIZER, type CustomResourceDefinition } from '../../../kube/types/apiextensions.ts';
import type { CrdVersion } from './custom-resource.ts';
import type { Strategy } from './strategy.ts';

type Crd = CustomResourceDefinition;

interface ServedKinds {
  all(): (Resource & { name: string })[];
  isBuiltIn(name: string): boolean;
}

export function crdStrategy(kinds: ServedKinds): Strategy<Crd> {
  return {
    returnsDeletedObject: true,
    prepareForUpdate: establishCrd,
    allocate: (crd, others) => checkNames(crd, others, kinds),
    validate(crd) {
      const root = new Field(crd);
      for (const version of root.at('spec').list('versions')) validateVersion(version);
      return root.errors;
    },
    warnings: ({ metadata: { name = '' } = {}, spec }) => [
      kinds.isBuiltIn(name) && `${name} is built in, so its CRD has no effect here`,
      spec.conversion?.strategy === 'Webhook' &&
        'spec.conversion: no webhook is called here; each version shows the stored fields that its schema has',
    ],
    prepareForDelete: (crd) => withCrdCondition(withFinalizer(crd, CRD_CLEANUP_FINALIZER), 'Terminating'),
  };
}

/** Rejects a name that another kind in the same group already uses. */
function checkNames(crd: Field<Crd>, others: readonly Crd[], kinds: ServedKinds): void {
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
