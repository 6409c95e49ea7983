// The kinds that are questions: who am I, whose token is this, and who may do what. Nothing is stored.
import type * as k8s from '@kubernetes/client-node';
import { BUILT_IN_RESOURCES } from '../../../kube/machinery/schema/catalog.ts';
import type { Resource } from '../../../kube/machinery/schema/schema.ts';
import { type AccessReview, REVIEW_GROUPS, type RulesReview, type TokenReview } from '../../../kube/types/auth.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import type { Attributes, UserInfo } from '../../authn/user.ts';
import { resolutionError } from '../../authz/rbac.ts';
import { badRequest, methodNotAllowed, pathNotFound, resourceName } from '../../errors.ts';
import { admit } from '../../registry/admission-chain.ts';
import { readObject } from '../../registry/decode.ts';
import type { Kind } from '../../registry/kinds.ts';
import { readBody } from '../request/body.ts';
import type { Reply, RequestContext } from '../request/context.ts';
import { validateOptions } from '../request/parameters.ts';
import { toWriteOperation } from './write.ts';

export const REVIEW_RESOURCES: readonly Resource[] = BUILT_IN_RESOURCES.filter(({ group }) =>
  REVIEW_GROUPS.includes(group),
);

/** Every Pod may send some of these, so they get far less room than an object. */
const MAX_REVIEW_BYTES = 128 * 1024;

const REVIEWERS: Readonly<Record<string, (context: RequestContext, createReview: never) => object | Promise<object>>> =
  {
    LocalSubjectAccessReview: reviewAccess,
    SelfSubjectAccessReview: reviewAccess,
    SelfSubjectReview: ({ user }) => ({ userInfo: toUserInfo(user) }),
    SelfSubjectRulesReview: reviewRules,
    SubjectAccessReview: reviewAccess,
    TokenReview: reviewToken,
  };

export async function createReview(context: RequestContext): Promise<Reply> {
  const { apiVersion, plural, namespace, name } = context.info;
  const resource = REVIEW_RESOURCES.find((each) => each.apiVersion === apiVersion && each.plural === plural);
  if (!resource || name !== undefined || resource.namespaced !== (namespace !== undefined)) throw pathNotFound();
  if (context.verb !== 'create') throw methodNotAllowed();
  const operation = toWriteOperation(context, unstoredKind(resource), 'CreateOptions');
  const sent = await readUnstored(context, resource);
  const { object: question } = await admit(operation, { operation: 'CREATE', object: sent }, resource);
  return { code: 201, body: { ...question, status: await REVIEWERS[resource.kind]?.(context, question as never) } };
}

function unstoredKind(resource: Resource): Kind {
  return { ...resource, name: resourceName(resource), strategy: {} };
}

/** The body of a request that is answered, and not stored. */
export async function readUnstored(context: RequestContext, resource: Resource): Promise<KubeObject> {
  const kind = unstoredKind(resource);
  const operation = { ...toWriteOperation(context, kind, 'CreateOptions'), name: '' };
  const body = await readBody(context, kind.schema, MAX_REVIEW_BYTES);
  return readObject(operation, body, 'body');
}

function reviewAccess({ rbac, info, user: requester }: RequestContext, { kind = '', spec }: AccessReview): object {
  const isSelf = kind === 'SelfSubjectAccessReview';
  const { resourceAttributes, nonResourceAttributes, user = '', groups = [] } = spec;
  validateOptions({ kind, group: info.group }, { spec }, (root) => {
    const field = root.at('spec');
    if (resourceAttributes && nonResourceAttributes)
      field.at('nonResourceAttributes').invalid('cannot be specified in combination with resourceAttributes');
    if (!resourceAttributes && !nonResourceAttributes)
      field
        .at('resourceAttributes')
        .invalid('exactly one of nonResourceAttributes or resourceAttributes must be specified');
    if (!isSelf && !user && groups.length === 0)
      field.at('user').invalid('at least one of user or group must be specified');
    if (info.namespace === undefined) return;
    if (nonResourceAttributes) field.at('nonResourceAttributes').invalid('disallowed on this kind of request');
    if (resourceAttributes && resourceAttributes.namespace !== info.namespace)
      field.at('resourceAttributes').at('namespace').invalid('must match metadata.namespace');
  });
  const action: Omit<Attributes, 'user'> = resourceAttributes
    ? { verb: '', resource: '', ...resourceAttributes }
    : { verb: '', ...nonResourceAttributes };
  return rbac.authorize({ ...action, user: isSelf ? requester : { name: user, groups } });
}

function reviewRules({ rbac, user }: RequestContext, { spec }: RulesReview): object {
  if (!spec.namespace) throw badRequest('no namespace on request');
  const resolved = rbac.rulesFor(user, spec.namespace);
  const { rules } = resolved;
  return {
    resourceRules: rules.filter(({ resources }) => resources),
    nonResourceRules: rules.filter(({ nonResourceURLs }) => nonResourceURLs),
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

function toUserInfo({ name, uid, groups, extra }: UserInfo): k8s.V1UserInfo {
  return { username: name, uid, groups: [...groups], extra };
}
