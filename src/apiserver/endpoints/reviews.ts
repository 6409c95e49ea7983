// The kinds that are questions: who am I, whose token is this, and who may do what. Nothing is stored.
import type * as k8s from '@kubernetes/client-node';
import { BUILT_IN_RESOURCES } from '../../kube/manifest/catalog.ts';
import type { KubeObject } from '../../kube/manifest/kinds.ts';
import type { Resource } from '../../kube/manifest/schema/schema.ts';
import type { AccessReview, RulesReview, TokenReview } from '../../kube/types/access.ts';
import { admit } from '../admission/chain.ts';
import { errorsIn } from '../authz/rbac.ts';
import type { Attributes, User } from '../guards.ts';
import { badRequest, methodNotAllowed, noSuchPath, resourceName } from '../refusals.ts';
import { readObject } from '../registry/generic/read-object.ts';
import type { Kind } from '../registry/kinds/served.ts';
import { readBody } from './body.ts';
import type { Answer, Call } from './call.ts';
import { checkOptions } from './parameters.ts';
import { writeOperation } from './write.ts';

export const REVIEW_GROUPS = ['authentication.k8s.io', 'authorization.k8s.io'];
export const REVIEW_RESOURCES: readonly Resource[] = BUILT_IN_RESOURCES.filter(({ group }) =>
  REVIEW_GROUPS.includes(group),
);

/** Every Pod may send some of these, so they get far less room than an object. */
const BODY_BYTES = 128 * 1024;

const STATUSES: Readonly<Record<string, (call: Call, review: never) => object | Promise<object>>> = {
  LocalSubjectAccessReview: reviewAccess,
  SelfSubjectAccessReview: reviewAccess,
  SelfSubjectReview: ({ user }) => ({ userInfo: userInfoOf(user) }),
  SelfSubjectRulesReview: reviewRules,
  SubjectAccessReview: reviewAccess,
  TokenReview: reviewToken,
};

export async function review(call: Call): Promise<Answer> {
  const { apiVersion, plural, namespace, name } = call.route;
  const resource = REVIEW_RESOURCES.find((each) => each.apiVersion === apiVersion && each.plural === plural);
  if (!resource || name !== undefined || resource.namespaced !== (namespace !== undefined)) throw noSuchPath();
  if (call.verb !== 'create') throw methodNotAllowed();
  const operation = writeOperation(call, unstoredKind(resource), 'CreateOptions');
  const sent = await readUnstored(call, resource);
  const { object: question } = await admit(operation, { operation: 'CREATE', object: sent }, resource);
  return { code: 201, body: { ...question, status: await STATUSES[resource.kind]?.(call, question as never) } };
}

function unstoredKind(resource: Resource): Kind {
  return { ...resource, name: resourceName(resource), behaviour: {} };
}

/** The body of a request that is answered, and not stored. */
export async function readUnstored(call: Call, resource: Resource): Promise<KubeObject> {
  const kind = unstoredKind(resource);
  const operation = { ...writeOperation(call, kind, 'CreateOptions'), name: '' };
  const body = await readBody({ ...call, limits: { ...call.limits, bodyBytes: BODY_BYTES } }, kind.schema);
  return readObject(operation, body, 'body');
}

function reviewAccess({ rbac, route, user: sender }: Call, { kind = '', spec }: AccessReview): object {
  const isOwn = kind === 'SelfSubjectAccessReview';
  const { resourceAttributes: asked, nonResourceAttributes: other, user = '', groups = [] } = spec;
  checkOptions({ kind, group: route.group }, { spec }, (root) => {
    const field = root.at('spec');
    if (asked && other)
      field.at('nonResourceAttributes').invalid('cannot be specified in combination with resourceAttributes');
    if (!asked && !other)
      field
        .at('resourceAttributes')
        .invalid('exactly one of nonResourceAttributes or resourceAttributes must be specified');
    if (!isOwn && !user && groups.length === 0)
      field.at('user').invalid('at least one of user or group must be specified');
    if (route.namespace === undefined) return;
    if (other) field.at('nonResourceAttributes').invalid('disallowed on this kind of request');
    if (asked && asked.namespace !== route.namespace)
      field.at('resourceAttributes').at('namespace').invalid('must match metadata.namespace');
  });
  const action: Omit<Attributes, 'user'> = asked ? { verb: '', resource: '', ...asked } : { verb: '', ...other };
  return rbac.decide({ ...action, user: isOwn ? sender : { name: user, groups } });
}

function reviewRules({ rbac, user }: Call, { spec }: RulesReview): object {
  if (!spec.namespace) throw badRequest('no namespace on request');
  const rights = rbac.rightsOf(user, spec.namespace);
  const { rules } = rights;
  return {
    resourceRules: rules.filter(({ resources }) => resources),
    nonResourceRules: rules.filter(({ nonResourceURLs }) => nonResourceURLs),
    incomplete: false,
    evaluationError: errorsIn(rights),
  };
}

async function reviewToken({ tokens }: Call, { spec }: TokenReview): Promise<object> {
  if (!spec.token) throw badRequest('token is required for TokenReview in authentication');
  const verdict = await tokens.verify(spec.token, spec.audiences);
  if (!verdict.sender) return { user: {}, error: `[invalid bearer token, ${verdict.error}]` };
  return { authenticated: true, user: userInfoOf(verdict.sender), audiences: verdict.audiences };
}

function userInfoOf({ name, uid, groups, extra }: User): k8s.V1UserInfo {
  return { username: name, uid, groups: [...groups], extra };
}
