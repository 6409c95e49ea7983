// `matchPolicy: Equivalent`. An object can be written through any version of its kind, so a rule that names one version
// also judges the requests to the others, and is shown them converted.
import { apiVersionOf } from './request.ts';
import type { AnyObject, PolicyContext, PolicyRequest, ResourceType, RuleResponse } from './types.ts';

/** The first version that `matches` accepts, beginning with the request's own. Only the type changes in what it is given. */
export function findMatchingVersion(
  { request, resolver }: PolicyContext,
  matches: (request: PolicyRequest) => boolean,
): ResourceType | undefined {
  if (matches(request)) return request.resource;
  return resolver.otherVersions(request.resource).find((resource) => matches({ ...request, resource }));
}

/** Runs a rule on the request as this version shows it. What the rule mutates comes back in the request's own version. */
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
