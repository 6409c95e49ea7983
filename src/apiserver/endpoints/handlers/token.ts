// A ServiceAccount's `token` subresource, and the two documents by which others can check what it issues.
import type { TokenRequest } from '../../../kube/types/auth.ts';
import { DEFAULT_TOKEN_SECONDS, type Pod } from '../../../kube/types/core.ts';
import { type KubeObject, timestamp } from '../../../kube/types/meta.ts';
import { ALGORITHM, ISSUER, type ServiceAccountTokens, type TokenSpec } from '../../authn/tokens.ts';
import { badRequest, conflict, notFound } from '../../errors.ts';
import { afterCommit, mutate, validate } from '../../registry/admission-chain.ts';
import type { Kind } from '../../registry/kinds.ts';
import { getObject } from '../../registry/operation.ts';
import type { Reply, RequestContext } from '../request/context.ts';
import { validateOptions } from '../request/parameters.ts';
import { readUnstored } from './reviews.ts';
import { toWriteOperation } from './write.ts';

const GROUP = 'authentication.k8s.io';
const TYPE = {
  kind: 'TokenRequest',
  apiVersion: `${GROUP}/v1`,
  schema: { $ref: 'io.k8s.api.authentication.v1.TokenRequest' },
};
const JWKS_PATH = '/openid/v1/jwks';
const EXPIRATION_SECONDS = { min: 600, default: 3600, max: 2 ** 32 };
/** As in Kubernetes, a Pod's usual token works for a year, as many programs read the file only once. */
const EXTENDED_SECONDS = 365 * 24 * 3600;

export async function createToken(context: RequestContext, kind: Kind): Promise<Reply> {
  const operation = toWriteOperation(context, kind, 'CreateOptions');
  const { name, namespace, dryRun } = operation;
  const body = (await readUnstored(context, { ...kind, ...TYPE })) as TokenRequest;
  const sent = await mutate(operation, { operation: 'CREATE', object: body }, TYPE);
  const account = getObject(operation);
  const { expirationSeconds = EXPIRATION_SECONDS.default } = sent.spec;
  const audiences = sent.spec.audiences?.length ? sent.spec.audiences : [ISSUER];
  const spec = { ...sent.spec, audiences, expirationSeconds };
  validateOptions({ kind: TYPE.kind, group: GROUP }, { spec }, (root) => {
    const field = root.at('spec').at('expirationSeconds');
    if (expirationSeconds < EXPIRATION_SECONDS.min) field.invalid('may not specify a duration less than 10 minutes');
    if (expirationSeconds > EXPIRATION_SECONDS.max)
      field.invalid('may not specify a duration larger than 2^32 seconds');
  });
  const metadata = { name, namespace, uid: account.metadata?.uid, creationTimestamp: timestamp() };
  const object = { ...sent, metadata, spec, status: { token: '' } };
  const admitted = await validate(operation, { operation: 'CREATE', object });

  const bound = getBoundObjects(context, spec);
  const isExtended =
    bound.pod && expirationSeconds === DEFAULT_TOKEN_SECONDS && audiences.every((one) => one === ISSUER);
  const seconds = isExtended ? EXTENDED_SECONDS : expirationSeconds;
  const token = dryRun ? '' : await context.tokens.issue({ account, ...bound, audiences, seconds });
  const status = { token, expirationTimestamp: timestamp(Date.now() + 1000 * expirationSeconds) };
  await afterCommit(operation, admitted);
  return { code: 201, body: { ...object, status } };
}

function getBoundObjects(
  { registry: { store }, info }: RequestContext,
  { boundObjectRef }: TokenRequest['spec'],
): Partial<TokenSpec> {
  if (!boundObjectRef) return {};
  const { apiVersion = '', kind = '', name = '', uid } = boundObjectRef;
  if (apiVersion.includes('/') || !['Pod', 'Secret', 'Node'].includes(kind)) {
    throw badRequest(`cannot bind token to object of type ${apiVersion}, Kind=${kind}`);
  }
  const find = (resource: string, named: string): KubeObject | undefined =>
    store.get({ resource, namespace: resource === 'nodes' ? '' : (info.namespace ?? ''), name: named })?.object;
  const plural = `${kind.toLowerCase()}s`;
  const object = find(plural, name);
  if (!object) throw notFound({ group: '', plural }, name);
  const { serviceAccountName, nodeName = '' } = (object as Pod).spec ?? {};
  if (kind === 'Pod' && serviceAccountName !== info.name) {
    throw badRequest(
      `cannot bind token for serviceaccount "${info.name}" to pod running with different serviceaccount name.`,
    );
  }
  if (uid && uid !== object.metadata?.uid) {
    const reason = `the UID in the bound object reference (${uid}) does not match the UID in record`;
    throw conflict(
      { group: '', plural: kind },
      name,
      `${reason}. The object might have been deleted and then recreated`,
    );
  }
  if (kind === 'Pod') return { pod: object, node: find('nodes', nodeName) };
  return kind === 'Secret' ? { secret: object } : { node: object };
}

/** OpenID Connect's discovery, or nothing for any other path. */
export function serveIssuerDiscovery(path: string, tokens: ServiceAccountTokens): Reply | undefined {
  if (path === JWKS_PATH) return { contentType: 'application/jwk-set+json', body: { keys: [tokens.publicJwk] } };
  if (path !== '/.well-known/openid-configuration') return undefined;
  const body = {
    issuer: ISSUER,
    jwks_uri: ISSUER + JWKS_PATH,
    response_types_supported: ['id_token'],
    subject_types_supported: ['public'],
    id_token_signing_alg_values_supported: [ALGORITHM],
  };
  return { body };
}
