// The review kinds, such as TokenReview and SubjectAccessReview. The server answers them, and stores nothing.
import { BUILT_IN_RESOURCES } from '../../../kube/machinery/schema/catalog.ts';
import { type AccessReview, REVIEW_GROUPS, type RulesReview, type TokenReview } from '../../../kube/types/auth.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import type { UserInfo } from '../../authn/user.ts';
import { resolutionError } from '../../authz/rbac.ts';
import { badRequest, methodNotAllowed, pathNotFound } from '../../errors.ts';
import { admit } from '../../registry/admission.ts';
import { toKind } from '../../registry/kinds.ts';
import type { Operation } from '../../registry/operation.ts';
import { readSentObject } from '../request/body.ts';
import type { Reply, RequestContext } from '../request/context.ts';
import { toWriteOperation, validateOptions } from '../request/options.ts';
import { negotiateForm } from './view.ts';

type Reviewer = (context: RequestContext, review: never) => object | Promise<object>;

export const REVIEW_RESOURCES = BUILT_IN_RESOURCES.filter(({ group }) => REVIEW_GROUPS.includes(group));

/** Every Pod may send some kinds of review, so their size limit is far lower than an object's. */
const MAX_REVIEW_BYTES = 128 * 1024;

/** By kind, the function that computes the review's `status`. */
const REVIEWERS: Readonly<Record<string, Reviewer>> = {
  LocalSubjectAccessReview: reviewAccess,
  SelfSubjectAccessReview: reviewAccess,
  SelfSubjectReview: ({ user }) => ({ userInfo: toUserInfo(user) }),
  SelfSubjectRulesReview: reviewRules,
  SubjectAccessReview: reviewAccess,
  TokenReview: reviewToken,
};

export async function createReview(context: RequestContext): Promise<Reply> {
  const { apiVersion, plural, namespace, name } = context;
  const resource = REVIEW_RESOURCES.find((each) => each.apiVersion === apiVersion && each.plural === plural);
  if (!resource || name !== undefined || resource.namespaced !== (namespace !== undefined)) throw pathNotFound();
  if (context.verb !== 'create') throw methodNotAllowed();
  negotiateForm(context.request, []);
  const operation = toWriteOperation({ ...context, kind: toKind(resource) });
  const { object: review } = await admit(operation, 'CREATE', await readReview(context, operation), resource);
  return { code: 201, body: { ...review, status: await REVIEWERS[resource.kind]?.(context, review as never) } };
}

/** Reads the body of a review or a TokenRequest. Its name need not match the URL. */
export async function readReview(context: RequestContext, operation: Operation): Promise<KubeObject> {
  return readSentObject(context, { ...operation, name: '' }, MAX_REVIEW_BYTES);
}

function reviewAccess(context: RequestContext, { kind = '', spec }: AccessReview): object {
  const isSelf = kind === 'SelfSubjectAccessReview';
  const { resourceAttributes: resource, nonResourceAttributes: nonResource, user = '', groups = [] } = spec;
  validateOptions({ kind, group: context.group }, { spec }, (root) => {
    const field = root.at('spec');
    const [resourceField, nonResourceField] = [field.at('resourceAttributes'), field.at('nonResourceAttributes')];
    if (resource && nonResource) nonResourceField.invalid('cannot be specified in combination with resourceAttributes');
    if (!resource && !nonResource)
      resourceField.invalid('exactly one of nonResourceAttributes or resourceAttributes must be specified');
    if (!isSelf && !user && groups.length === 0)
      field.at('user').invalid('at least one of user or group must be specified');
    if (context.namespace === undefined) return;
    if (nonResource) nonResourceField.invalid('disallowed on this kind of request');
    if (resource && resource.namespace !== context.namespace)
      resourceField.at('namespace').invalid('must match metadata.namespace');
  });
  const attributes = resource ? { resource: '', ...resource } : nonResource;
  return context.rbac.authorize({ verb: '', ...attributes, user: isSelf ? context.user : { name: user, groups } });
}

function reviewRules({ rbac, user }: RequestContext, { spec }: RulesReview): object {
  if (!spec.namespace) throw badRequest('no namespace on request');
  const resolved = rbac.rulesFor(user, spec.namespace);
  return {
    resourceRules: resolved.rules.filter(({ resources }) => resources),
    nonResourceRules: resolved.rules.filter(({ nonResourceURLs }) => nonResourceURLs),
    incomplete: false,
    evaluationError: resolutionError(resolved),
  };
}

async function reviewToken({ tokens }: RequestContext, { spec }: TokenReview): Promise<object> {
  if (!spec.token) throw badRequest('token is required for TokenReview in authentication');
  const result = await tokens.verify(spec.token, spec.audiences);
  if (!result.user) return { user: {}, error: `[invalid bearer token, ${result.error}]` };
  return { authenticated: true, user: toUserInfo(result.user), audiences: result.audiences };
}

function toUserInfo({ name, uid, groups, extra }: UserInfo): object {
  return { username: name, uid, groups, extra };
}
