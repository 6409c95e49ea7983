// Builds the OpenAPI documents of some kinds: version 2, which is also called Swagger, and version 3.0.
import { getOwn } from '../../../base/json.ts';
import { definitionNames, mapSubschemas, type Schema } from '../../../kube/machinery/schema/schema.ts';
import type { Kind } from '../../registry/kinds.ts';
import { builtInDefinition, customDefinitions } from './definitions.ts';
import { type Operation, operationsOf } from './operations.ts';

const INFO = { title: 'Kubernetes', version: 'v1.34.0' };
const JSON_TYPE = 'application/json';
const INT_OR_STRING: Schema[] = [{ type: 'integer' }, { type: 'string' }];

export function buildV2(kinds: readonly Kind[]): object {
  const reference = (name: string): Schema => ({ $ref: `#/definitions/${name}` });
  // The built-in types that are a string or a number, such as Quantity, are published as strings.
  const publish = ({ default: _default, oneOf, ...schema }: Schema): Schema => ({
    ...mapSubschemas(schema, publish),
    ...(oneOf && { type: 'string' }),
    ...(schema.$ref && reference(schema.$ref)),
  });
  const builtIn = definitionNames().map((name) => [name, builtInDefinition(name)] as const);
  const definitions = [...customDefinitions(kinds, forV2), ...builtIn].map(
    ([name, schema]) => [name, publish(schema)] as const,
  );

  const toParameter = (type: string): object => ({ type });
  const paths = pathsOf(kinds, toParameter, ({ request, response }, query) => ({
    consumes: request?.mediaTypes,
    produces: response && [JSON_TYPE],
    parameters: request
      ? [{ name: 'body', in: 'body', required: request.required, schema: reference(request.definition) }, ...query]
      : query,
    response: response ? { schema: reference(response) } : {},
  }));
  return { swagger: '2.0', info: INFO, paths, definitions: Object.fromEntries(definitions) };
}

export function buildV3(kinds: readonly Kind[]): object {
  const custom = new Map(customDefinitions(kinds, forV3));
  const schemas = new Map<string, Schema>();
  /** Also adds the definition to `schemas`. A placeholder is set first, because a definition may refer to itself. */
  const reference = (name: string): Schema => {
    if (!schemas.has(name)) schemas.set(name, {}).set(name, publish(custom.get(name) ?? builtInDefinition(name)));
    return { $ref: `#/components/schemas/${name}` };
  };
  // In OpenAPI 3.0, a reference can have no sibling keys.
  const publish = ({ $ref, ...schema }: Schema): Schema => {
    if (!$ref) return mapSubschemas(schema, publish);
    return Object.keys(schema).length > 0 ? { ...schema, allOf: [reference($ref)] } : reference($ref);
  };
  const content = (mediaTypes: readonly string[], definition: string): object =>
    Object.fromEntries(mediaTypes.map((type) => [type, { schema: reference(definition) }]));

  const toParameter = (type: string): object => ({ schema: { type } });
  const paths = pathsOf(kinds, toParameter, ({ request, response }, query) => ({
    parameters: query,
    requestBody: request && { content: content(request.mediaTypes, request.definition), required: request.required },
    response: response ? { content: content([JSON_TYPE], response) } : {},
  }));
  return { openapi: '3.0.0', info: INFO, paths, components: { schemas: Object.fromEntries(schemas) } };
}

/** The two functions give the parts of a parameter and of an operation in which the versions of OpenAPI differ. */
function pathsOf(
  kinds: readonly Kind[],
  toParameter: (type: string) => object,
  toOperation: (operation: Operation, query: object[]) => { parameters: object[]; response: object },
): object {
  const unlessEmpty = (parameters: object[]): object => (parameters.length > 0 ? { parameters } : {});
  const paths: Record<string, Record<string, object>> = {};
  for (const operation of kinds.flatMap(operationsOf)) {
    const { path, method, extensions } = operation;
    const inPath = [...path.matchAll(/\{(\w+)\}/g)].map(([, name]) => ({ name, in: 'path', required: true }));
    const query = Object.entries(operation.query).map(([name, type]) => ({ name, in: 'query', ...toParameter(type) }));
    const { parameters, response, ...rest } = toOperation(operation, query);
    const responses = { [method === 'post' ? 201 : 200]: { description: 'OK', ...response } };
    paths[path] = {
      ...(paths[path] ?? unlessEmpty(inPath.map((parameter) => ({ ...parameter, ...toParameter('string') })))),
      [method]: { ...rest, ...unlessEmpty(parameters), responses, ...extensions },
    };
  }
  return paths;
}

/** Keeps the keys that a structural schema has, and spells out `x-kubernetes-int-or-string`. */
function forV3({ example: _example, externalDocs: _docs, ...parent }: Schema): Schema {
  const schema = mapSubschemas(parent, forV3);
  const { anyOf, allOf = [] } = schema;
  if (!schema['x-kubernetes-int-or-string'] || anyOf?.[0]?.type || allOf[0]?.anyOf?.[0]?.type) return schema;
  return anyOf ? { ...schema, allOf: [{ anyOf: INT_OR_STRING }, ...allOf] } : { ...schema, anyOf: INT_OR_STRING };
}

/**
 * Drops what OpenAPI v2 can't express. A value that may be null or have unknown fields loses its type, so that a client
 * which validates against the document refuses nothing that the server accepts.
 */
function forV2(source: Schema): Schema {
  const { allOf: _all, anyOf: _any, oneOf: _one, not: _not, example: _example, externalDocs: _docs, ...rest } = source;
  const { type, items, properties, required = [], nullable, ...others } = rest;
  const isCollection = type === 'object' || type === 'array';
  const isUntyped = nullable || (isCollection && source['x-kubernetes-preserve-unknown-fields']);
  const hasNullableValues = typeof others.additionalProperties === 'object' && others.additionalProperties.nullable;
  const needed = required.filter((key) => !hasNullableValues && (isUntyped || !getOwn(properties, key)?.nullable));
  const typed = isUntyped || !type ? {} : { type, items, properties };
  return mapSubschemas({ ...others, ...typed, ...(needed.length > 0 && { required: needed }) }, forV2);
}
