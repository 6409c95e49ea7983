// `matchPolicy: Equivalent`. An object can be written through any version of its kind. A rule that names one version
// therefore also applies to requests for the other versions, and sees their objects converted.
import { apiVersionOf } from './request.ts';
import type { AnyObject, PolicyContext, PolicyRequest, ResourceType, RuleResponse } from './types.ts';

/**
 * Returns the first version that `matches` accepts, starting with the request's own. The objects are not converted for
 * this test.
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
