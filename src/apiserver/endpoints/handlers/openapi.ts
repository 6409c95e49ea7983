// The OpenAPI documents, from which kubectl learns how lists merge, what `explain` shows, and that we validate fields.
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { getDefinition, OBJECT_META, type Schema } from '../../../kube/machinery/schema/schema.ts';
import { PATCH_TYPES } from '../../../kube/types/meta.ts';
import { pathNotFound } from '../../errors.ts';
import type { Kind, Kinds } from '../../registry/kinds.ts';
import type { Reply } from '../request/context.ts';

const V3 = '/openapi/v3';
const INFO = { title: 'Kubernetes', version: 'v1.34.0' };
const WRITE_PARAMETERS = ['dryRun', 'fieldManager', 'fieldValidation'].map((name) => ({
  name,
  in: 'query',
  schema: { type: 'string' },
}));

export function serveOpenApi(path: string, accept: string, kinds: Kinds): Reply {
  if (path === '/openapi/v2') return emptyV2(accept);
  if (path === V3) {
    const roots = kinds.all().map(groupVersionPath);
    return {
      body: { paths: Object.fromEntries(roots.map((root) => [root.slice(1), { serverRelativeURL: V3 + root }])) },
    };
  }
  const members = kinds.all().filter((kind) => V3 + groupVersionPath(kind) === path);
  if (members.length === 0) throw pathNotFound();
  const schemas = new Map<string, object>();
  for (const kind of members) schemas.set(schemaName(kind), toOpenApiSchema(schemaOf(kind), schemas));
  const paths = Object.fromEntries(members.flatMap(pathsOf));
  return { body: { openapi: '3.0.0', info: INFO, paths, components: { schemas: Object.fromEntries(schemas) } } };
}

/** kubectl won't send a `List`'s items without this document. As it describes nothing, they are left for us to check. */
function emptyV2(accept: string): Reply {
  if (!accept.includes('protobuf')) return { body: { swagger: '2.0', info: INFO, paths: {} } };
  const document = new BinaryWriter().tag(1, WireType.LengthDelimited).string('2.0').finish();
  return {
    contentType: 'application/com.github.proto-openapi.spec.v2.v1.0+protobuf',
    stream: async (response) => void response.end(document),
  };
}

function groupVersionPath({ group, apiVersion }: Kind): string {
  return `/${group ? 'apis' : 'api'}/${apiVersion}`;
}

function schemaName({ schema, group, version, kind }: Kind): string {
  return schema.$ref ?? [...group.split('.').reverse(), version, kind].join('.');
}

function schemaOf({ schema, group, version, kind }: Kind): Schema {
  if (schema.$ref) return getDefinition(schema.$ref);
  const envelope = { apiVersion: { type: 'string' }, kind: { type: 'string' }, metadata: { $ref: OBJECT_META } };
  return {
    ...schema,
    properties: { ...schema.properties, ...envelope },
    'x-kubernetes-group-version-kind': [{ group, version, kind }],
  };
}

/** A schema as OpenAPI 3.0 spells it. What it refers to is added to `schemas`. */
function toOpenApiSchema(
  { $ref, properties, items, additionalProperties, ...rest }: Schema,
  schemas: Map<string, object>,
): object {
  if ($ref) {
    // The place is taken first, as a definition may contain itself.
    if (!schemas.has($ref)) schemas.set($ref, {}).set($ref, toOpenApiSchema(getDefinition($ref), schemas));
    return Object.keys(rest).length > 0 ? { ...rest, allOf: [referenceTo($ref)] } : referenceTo($ref);
  }
  const fields = Object.entries(properties ?? {}).map(
    ([key, field]) => [key, toOpenApiSchema(field, schemas)] as const,
  );
  return {
    ...rest,
    properties: properties && Object.fromEntries(fields),
    items: items && toOpenApiSchema(items, schemas),
    additionalProperties:
      typeof additionalProperties === 'object' ? toOpenApiSchema(additionalProperties, schemas) : additionalProperties,
  };
}

function referenceTo(name: string): object {
  return { $ref: `#/components/schemas/${name}` };
}

function pathsOf(served: Kind): [string, object][] {
  const { group, version, kind, plural, namespaced, schema } = served;
  const content = { 'application/json': { schema: referenceTo(schemaName(served)) } };
  const patchTypes = [
    PATCH_TYPES.json,
    PATCH_TYPES.merge,
    PATCH_TYPES.apply,
    ...(schema.$ref ? [PATCH_TYPES.strategic] : []),
  ];
  const operation = (action: string, body?: object): object => ({
    'x-kubernetes-action': action,
    'x-kubernetes-group-version-kind': { group, version, kind },
    ...(body && { parameters: WRITE_PARAMETERS, requestBody: { content: body, required: true } }),
    responses: {
      [action === 'post' ? 201 : 200]: { description: 'OK', ...(!['list', 'delete'].includes(action) && { content }) },
    },
  });
  const collection = `${groupVersionPath(served)}${namespaced ? '/namespaces/{namespace}' : ''}/${plural}`;
  const at = (path: string, operations: object): [string, object] => {
    const names = [...path.matchAll(/\{(\w+)\}/g)].map(([, name]) => name);
    const parameters = names.map((name) => ({ name, in: 'path', required: true, schema: { type: 'string' } }));
    return [path, { ...operations, parameters }];
  };
  return [
    at(collection, { get: operation('list'), post: operation('post', content) }),
    at(`${collection}/{name}`, {
      get: operation('get'),
      put: operation('put', content),
      patch: operation('patch', Object.fromEntries(patchTypes.map((type) => [type, {}]))),
      delete: operation('delete'),
    }),
  ];
}
