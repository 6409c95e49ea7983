// Decides whether a webhook is called for a request, and in which version it sees the objects.
import { LxpodError } from '../../../base/errors.ts';
import { Evaluator } from '../../../kube/policy/cel-policy/evaluator.ts';
import { matchResources } from '../../../kube/policy/cel-policy/match.ts';
import type { MatchResources } from '../../../kube/policy/cel-policy/spec.ts';
import type { AnyObject, PolicyRequest, Resolver } from '../../../kube/policy/engine/types.ts';
import type { Webhook } from '../../../kube/types/admission.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { forbidden } from '../../errors.ts';
import { convertOne } from '../../registry/conversion.ts';
import type { Kind } from '../../registry/kinds.ts';
import { toVersion } from '../../registry/operation.ts';

/** A request whose `resource` is a Kind of this API server. */
export type VersionedRequest = PolicyRequest & { readonly resource: Kind };

/** Returns the request in the version that the webhook's rules name, or `undefined` if the webhook doesn't apply. */
export async function matchWebhook(
  webhook: Webhook,
  sent: VersionedRequest,
  resolver: Resolver,
): Promise<VersionedRequest | undefined> {
  const { rules, matchPolicy, namespaceSelector, objectSelector, matchConditions, failurePolicy } = webhook;
  if (!rules?.length) return undefined;
  const match = { resourceRules: rules, matchPolicy, namespaceSelector, objectSelector } as MatchResources;
  const version = matchResources(match, { request: sent, resolver, attachments: [] }) as Kind | undefined;
  if (!version) return undefined;
  const request = version === sent.resource ? sent : await convertRequest(sent, version);
  if (!matchConditions) return request;
  try {
    const evaluator = new Evaluator({ request, resolver, attachments: [] }, { authorize: request.authorize });
    return evaluator.matches(matchConditions) ? request : undefined;
  } catch (error) {
    if (!(error instanceof LxpodError)) throw error;
    if (failurePolicy === 'Ignore') return undefined;
    throw forbidden(sent.resource, sent.name, error.message);
  }
}

async function convertRequest(request: VersionedRequest, to: Kind): Promise<VersionedRequest> {
  const from = request.resource;
  const [object, oldObject] = await Promise.all(
    [request.object, request.oldObject].map(async (each) => each && convert(each, { from, to })),
  );
  return { ...request, resource: to, requested: from, object, oldObject };
}

/** Converts an object between two versions of its kind. Fields that `from` lacks are taken from `base`. */
export async function convert(
  object: KubeObject,
  { from, to, base }: { from: Kind; to: Kind; base?: KubeObject },
): Promise<AnyObject> {
  // The object of a subresource such as `scale` is the same in every version.
  if (from === to || object.apiVersion !== from.apiVersion || object.kind !== from.kind) return object as AnyObject;
  return toVersion(to, await convertOne(to, from.strategy.toStorage?.(object, base) ?? object)) as AnyObject;
}
