// The OpenAPI documents. kubectl reads them for `explain`, for merge keys, and to learn that the server validates
// fields.
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { getDefinition, OBJECT_META, type Schema } from '../../../kube/machinery/schema/schema.ts';
import { PATCH_TYPES } from '../../../kube/types/meta.ts';
import { pathNotFound } from '../../errors.ts';
import type { Kind, Kinds } from '../../registry/kinds.ts';
import { rawReply, type Reply } from '../request/context.ts';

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
    const paths = Object.fromEntries(roots.map((root) => [root.slice(1), { serverRelativeURL: V3 + root }]));
    return { body: { paths } };
  }
  const members = kinds.all().filter((kind) => V3 + groupVersionPath(kind) === path);
  if (members.length === 0) throw pathNotFound();
  const schemas = new Map<string, object>();
  for (const kind of members) schemas.set(schemaName(kind), toOpenApi(schemaOf(kind), schemas));
  const paths = Object.fromEntries(members.flatMap(pathsOf));
  return { body: { openapi: '3.0.0', info: INFO, paths, components: { schemas: Object.fromEntries(schemas) } } };
}

/**
 * kubectl needs this document before it sends the items of a `List`. It is empty, which leaves validation to the
 * server.
 */
function emptyV2(accept: string): Reply {
  if (!accept.includes('protobuf')) return { body: { swagger: '2.0', info: INFO, paths: {} } };
  const document = new BinaryWriter().tag(1, WireType.LengthDelimited).string('2.0').finish();
  return rawReply('application/com.github.proto-openapi.spec.v2.v1.0+protobuf', document);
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

/** Converts a schema to OpenAPI 3.0, and adds the definitions that it refers to to `schemas`. */
function toOpenApi(schema: Schema, schemas: Map<string, object>): object {
  const { $ref, properties, items, additionalProperties, ...rest } = schema;
  if ($ref) {
    // A placeholder is set first, because a definition may refer to itself.
    if (!schemas.has($ref)) schemas.set($ref, {}).set($ref, toOpenApi(getDefinition($ref), schemas));
    return Object.keys(rest).length > 0 ? { ...rest, allOf: [referenceTo($ref)] } : referenceTo($ref);
  }
  const fields = Object.entries(properties ?? {}).map(([key, field]) => [key, toOpenApi(field, schemas)] as const);
  return {
    ...rest,
    properties: properties && Object.fromEntries(fields),
    items: items && toOpenApi(items, schemas),
    additionalProperties:
      typeof additionalProperties === 'object' ? toOpenApi(additionalProperties, schemas) : additionalProperties,
  };
}

function referenceTo(name: string): object {
  return { $ref: `#/components/schemas/${name}` };
}

function pathsOf(served: Kind): [string, object][] {
  const { group, version, kind, plural, namespaced, schema } = served;
  const content = { 'application/json': { schema: referenceTo(schemaName(served)) } };
  const { json, merge, apply, strategic } = PATCH_TYPES;
  const patchTypes = schema.$ref ? [json, merge, apply, strategic] : [json, merge, apply];
  const operation = (action: string, body?: object): object => ({
    'x-kubernetes-action': action,
    'x-kubernetes-group-version-kind': { group, version, kind },
    ...(body && { parameters: WRITE_PARAMETERS, requestBody: { content: body, required: true } }),
    responses: {
      [action === 'post' ? 201 : 200]: { description: 'OK', ...(!['list', 'delete'].includes(action) && { content }) },
    },
  });
  const collection = `${groupVersionPath(served)}${namespaced ? '/namespaces/{namespace}' : ''}/${plural}`;
  const pathItem = (path: string, operations: object): [string, object] => {
    const names = [...path.matchAll(/\{(\w+)\}/g)].map(([, name]) => name);
    const parameters = names.map((name) => ({ name, in: 'path', required: true, schema: { type: 'string' } }));
    return [path, { ...operations, parameters }];
  };
  return [
    pathItem(collection, { get: operation('list'), post: operation('post', content) }),
    pathItem(`${collection}/{name}`, {
      get: operation('get'),
      put: operation('put', content),
      patch: operation('patch', Object.fromEntries(patchTypes.map((type) => [type, {}]))),
      delete: operation('delete'),
    }),
  ];
}
