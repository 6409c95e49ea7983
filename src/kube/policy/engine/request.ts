// Builds the requests that policies evaluate, and converts them between API versions.
import type { JsonObject } from '../../../base/json.ts';
import { BUILT_IN_RESOURCES, findBuiltInResource } from '../../machinery/schema/catalog.ts';
import { apiVersionOf, splitApiVersion } from '../../types/group-version.ts';
import type { AnyObject, PolicyContext, PolicyRequest, ResourceType, RuleResponse } from './types.ts';

/** Guesses a kind's plural, as Kubernetes' own tools do when discovery doesn't know the kind. */
export function guessPlural(kind: string): string {
  const name = kind.toLowerCase();
  if (/(?:s|x|ch|sh)$/.test(name)) return `${name}es`;
  return /[^aeiou]y$/.test(name) ? `${name.slice(0, -1)}ies` : `${name}s`;
}

/** Returns an object's type without its CRD. A custom object counts as namespaced if it names a namespace. */
export function guessResource({ apiVersion = '', kind = '', metadata }: AnyObject): ResourceType {
  const known = findBuiltInResource(apiVersion, kind);
  if (known) return known;
  const { group, version } = splitApiVersion(apiVersion);
  const other = BUILT_IN_RESOURCES.find((each) => each.kind === kind && each.group === group);
  const namespaced = other?.namespaced ?? Boolean(metadata?.namespace);
  return { group, version, kind, plural: other?.plural ?? guessPlural(kind), namespaced };
}

/** Returns the request that would create an object. */
export function createRequest(object: AnyObject, resource = guessResource(object)): PolicyRequest {
  const { name = '', namespace = '' } = object.metadata ?? {};
  return { operation: 'CREATE', resource, namespace: resource.namespaced ? namespace : '', name, object };
}

/** Returns the request's object, or for a deletion the object being deleted. */
export function getRequestObject({ object, oldObject }: PolicyRequest): AnyObject {
  return object ?? oldObject ?? {};
}

export function isNamespaceRequest({ resource }: PolicyRequest): boolean {
  return resource.group === '' && resource.plural === 'namespaces';
}

/** Returns the AdmissionRequest that expressions see as `request`, without `object` and `oldObject`. */
export function toAdmissionRequest(request: PolicyRequest): JsonObject {
  const { operation, resource: type, requested = type, subresource, user = {}, dryRun = false, options } = request;
  const { apiVersion = apiVersionOf(type), kind: kindName = type.kind } = getRequestObject(request);
  const kind = { ...splitApiVersion(apiVersion), kind: kindName };
  const isConverted = requested !== type && kindName === type.kind;
  const resourceOf = ({ group, version, plural }: ResourceType): JsonObject => ({ group, version, resource: plural });
  const name = request.isOfCollection ? '' : request.name;
  // For a request about a Namespace, kube-apiserver sets `namespace` to that Namespace's name.
  const namespace = isNamespaceRequest(request) ? request.name : request.namespace;
  const { roles: _roles, clusterRoles: _clusterRoles, ...userInfo } = user;
  return {
    uid: '',
    kind,
    resource: resourceOf(type),
    requestKind: isConverted ? { group: requested.group, version: requested.version, kind: kindName } : kind,
    requestResource: resourceOf(requested),
    ...(subresource && { subResource: subresource, requestSubResource: subresource }),
    ...(name && { name }),
    ...(namespace && { namespace }),
    operation,
    userInfo,
    dryRun,
    options: options ?? null,
  };
}

/**
 * Implements `matchPolicy: Equivalent`: an object can be written through any version of its kind, so a rule that names one
 * version also applies to the others. Returns the first version that `matches` accepts, starting with the request's own.
 */
export function findMatchingVersion(
  { request, resolver }: PolicyContext,
  matches: (request: PolicyRequest) => boolean,
): ResourceType | undefined {
  if (matches(request)) return request.resource;
  return resolver.otherVersions(request.resource).find((resource) => matches({ ...request, resource }));
}

/** Runs a rule on the request converted to `version`. A mutated object is converted back to the request's version. */
export function runInVersion(
  version: ResourceType,
  context: PolicyContext,
  run: (context: PolicyContext) => RuleResponse[],
): RuleResponse[] {
  const { request, resolver } = context;
  const { resource, object, oldObject } = request;
  if (version === resource) return run(context);
  // The object of a subresource such as `scale` is the same in every version.
  const convert = (one: AnyObject | undefined, from: ResourceType, to: ResourceType, base?: AnyObject): typeof one =>
    one?.kind === from.kind && one.apiVersion === apiVersionOf(from) ? resolver.convert(one, { from, to, base }) : one;
  const converted = {
    ...request,
    resource: version,
    requested: resource,
    object: convert(object, resource, version),
    oldObject: convert(oldObject, resource, version),
  };
  return run({ ...context, request: converted }).map((result) =>
    result.patched && !result.target
      ? { ...result, patched: convert(result.patched, version, resource, object) }
      : result,
  );
}
