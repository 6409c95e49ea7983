// The schemas that the OpenAPI documents publish, by their names.
import { getOwn } from '../../../base/json.ts';
import {
  ENVELOPE,
  mapSubschemas,
  OBJECT_META,
  parseDefinition,
  type Schema,
} from '../../../kube/machinery/schema/schema.ts';
import type { Kind } from '../../registry/kinds.ts';

const LIST_META = 'io.k8s.apimachinery.pkg.apis.meta.v1.ListMeta';

/** For `kubectl explain`. Of the built-in fields, only those that every object has are described. */
const ENVELOPE_DESCRIPTIONS = {
  apiVersion: 'APIVersion defines the API group and the version in which the object is written.',
  kind: 'Kind names the type of the object.',
  metadata: "Standard object's metadata, such as its name and labels.",
};
const METADATA_DESCRIPTIONS = {
  annotations: "Annotations hold any text for tools and people. Selectors don't see them.",
  creationTimestamp: 'CreationTimestamp is a timestamp that the server sets when it first stores the object.',
  deletionGracePeriodSeconds: 'DeletionGracePeriodSeconds is how long a deleted object was given to stop.',
  deletionTimestamp: 'DeletionTimestamp is set by the server on a deleted object that must stay for a while.',
  finalizers: 'Finalizers keep a deleted object until their controllers have removed them all.',
  generateName: 'GenerateName is the start of a random name, for a new object that has no name.',
  generation: 'Generation counts the changes to the spec.',
  labels: 'Labels are the keys and values by which selectors find the object.',
  managedFields: 'ManagedFields records which client set each field, for server-side apply.',
  name: 'Name identifies the object among those of its kind in its namespace.',
  namespace: 'Namespace holds the object, if its kind is namespaced.',
  ownerReferences: 'OwnerReferences name other objects. When they are all gone, this one is deleted.',
  resourceVersion: 'ResourceVersion changes with every write. An update that has an old one is refused.',
  selfLink: 'SelfLink is never set.',
  uid: 'UID tells the object apart from earlier and later ones of the same name.',
};

export function definitionName({ schema, group, version, kind }: Kind): string {
  return schema.$ref ?? [...group.split('.').reverse(), version, kind].join('.');
}

export function listDefinitionName(kind: Kind): string {
  return kind.listKind ? definitionName({ ...kind, kind: kind.listKind }) : `${definitionName(kind)}List`;
}

export function builtInDefinition(name: string): Schema {
  const schema = parseDefinition(name);
  if (name === OBJECT_META) return described(schema, METADATA_DESCRIPTIONS);
  return schema['x-kubernetes-group-version-kind'] ? described(schema, ENVELOPE_DESCRIPTIONS) : schema;
}

/** The definitions of the custom kinds and of their lists. `adapt` makes a CRD's schema fit the version of OpenAPI. */
export function customDefinitions(kinds: readonly Kind[], adapt: (schema: Schema) => Schema): [string, Schema][] {
  return kinds
    .filter(({ schema }) => !schema.$ref)
    .flatMap((served): [string, Schema][] => {
      const { group, version, kind, listKind = `${kind}List`, strategy } = served;
      const fields = Object.keys(strategy.selectableFields ?? {}).map((fieldPath) => ({ fieldPath }));
      const selectable = fields.length > 0 && { 'x-kubernetes-selectable-fields': fields };
      const adapted = adapt(served.schema);
      const object = {
        // OpenAPI v2 can't allow unknown fields beside known ones, so there such a kind has no type and no properties.
        ...(adapted.type ? withEnvelope(withEmbeddedEnvelopes(adapted)) : { type: 'object' }),
        'x-kubernetes-group-version-kind': [{ group, version, kind }],
        ...selectable,
      };
      const items = { type: 'array', items: { $ref: definitionName(served) } };
      const list = {
        type: 'object',
        required: ['items'],
        properties: { ...ENVELOPE, metadata: { $ref: LIST_META }, items },
        'x-kubernetes-group-version-kind': [{ group, version, kind: listKind }],
        ...selectable,
      };
      return [
        [definitionName(served), object],
        [listDefinitionName(served), described(list, ENVELOPE_DESCRIPTIONS)],
      ];
    });
}

function withEnvelope(schema: Schema): Schema {
  return described({ ...schema, properties: { ...schema.properties, ...ENVELOPE } }, ENVELOPE_DESCRIPTIONS);
}

function withEmbeddedEnvelopes(parent: Schema): Schema {
  const schema = mapSubschemas(parent, withEmbeddedEnvelopes);
  if (!schema['x-kubernetes-embedded-resource'] || !schema.type) return schema;
  return { ...withEnvelope(schema), required: [...new Set([...(schema.required ?? []), 'kind', 'apiVersion'])] };
}

function described(schema: Schema, descriptions: Readonly<Record<string, string>>): Schema {
  const fields = Object.entries(schema.properties ?? {}).map(([key, field]) => {
    const description = getOwn(descriptions, key);
    return [key, description ? { ...field, description } : field] as const;
  });
  return { ...schema, properties: Object.fromEntries(fields) };
}
