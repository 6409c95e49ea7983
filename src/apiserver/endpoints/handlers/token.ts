// A ServiceAccount's `token` subresource, and the OpenID documents with which other programs verify its tokens.
import type { TokenRequest } from '../../../kube/types/auth.ts';
import { DEFAULT_TOKEN_SECONDS, type Pod } from '../../../kube/types/core.ts';
import { timestamp } from '../../../kube/types/meta.ts';
import { ALGORITHM, getBoundObject, ISSUER, type ServiceAccountTokens, type TokenSpec } from '../../authn/tokens.ts';
import { badRequest, conflict, notFound } from '../../errors.ts';
import { afterCommit, mutate, validate } from '../../registry/admission.ts';
import { getObject, type Operation } from '../../registry/operation.ts';
import type { Reply, ResourceContext } from '../request/context.ts';
import { toWriteOperation, validateOptions } from '../request/options.ts';
import { readReview } from './reviews.ts';

const GROUP = 'authentication.k8s.io';
const TYPE = {
  kind: 'TokenRequest',
  apiVersion: `${GROUP}/v1`,
  schema: { $ref: 'io.k8s.api.authentication.v1.TokenRequest' },
};
const JWKS_PATH = '/openid/v1/jwks';
const [MIN_SECONDS, DEFAULT_SECONDS, MAX_SECONDS] = [600, 3600, 2 ** 32];
/** As in Kubernetes, a Pod's default token is valid for a year, because many programs read the file only once. */
const EXTENDED_SECONDS = 365 * 24 * 3600;

export async function createToken(context: ResourceContext): Promise<Reply> {
  const operation = toWriteOperation(context);
  const { name, namespace, dryRun } = operation;
  const body = (await readReview(context, { ...operation, kind: { ...context.kind, ...TYPE } })) as TokenRequest;
  const withDefault: TokenRequest = { ...body, spec: { expirationSeconds: DEFAULT_SECONDS, ...body.spec } };
  const sent = await mutate(operation, { operation: 'CREATE', object: withDefault }, TYPE);
  const account = getObject(operation);
  const { expirationSeconds = DEFAULT_SECONDS } = sent.spec;
  const audiences = sent.spec.audiences?.length ? sent.spec.audiences : [ISSUER];
  const spec = { ...sent.spec, audiences, expirationSeconds };
  validateOptions({ kind: TYPE.kind, group: GROUP }, { spec }, (root) => {
    const field = root.at('spec').at('expirationSeconds');
    if (expirationSeconds < MIN_SECONDS) field.invalid('may not specify a duration less than 10 minutes');
    if (expirationSeconds > MAX_SECONDS) field.invalid('may not specify a duration larger than 2^32 seconds');
  });
  const metadata = { name, namespace, uid: account.metadata?.uid, creationTimestamp: timestamp() };
  const object = { ...sent, metadata, spec, status: { token: '' } };
  const admitted = await validate(operation, { operation: 'CREATE', object });

  const bound = getBoundObjects(operation, spec);
  const isExtended =
    bound.pod && expirationSeconds === DEFAULT_TOKEN_SECONDS && audiences.every((each) => each === ISSUER);
  const seconds = isExtended ? EXTENDED_SECONDS : expirationSeconds;
  const token = dryRun ? '' : await context.tokens.issue({ account, ...bound, audiences, seconds });
  const status = { token, expirationTimestamp: timestamp(Date.now() + 1000 * expirationSeconds) };
  await afterCommit(operation, admitted);
  return { code: 201, body: { ...object, status } };
}

function getBoundObjects(operation: Operation, { boundObjectRef }: TokenRequest['spec']): Partial<TokenSpec> {
  if (!boundObjectRef) return {};
  const { registry, namespace, name: account } = operation;
  const { apiVersion = '', kind = '', name = '', uid } = boundObjectRef;
  if (apiVersion.includes('/') || !['Pod', 'Secret', 'Node'].includes(kind))
    throw badRequest(`cannot bind token to object of type ${apiVersion}, Kind=${kind}`);
  const plural = `${kind.toLowerCase()}s`;
  const object = getBoundObject(registry.store, plural, namespace, name);
  if (!object) throw notFound({ group: '', plural }, name);
  const { serviceAccountName, nodeName = '' } = (object as Pod).spec ?? {};
  if (kind === 'Pod' && serviceAccountName !== account) {
    const message = `cannot bind token for serviceaccount "${account}" to pod running with different serviceaccount name.`;
    throw badRequest(message);
  }
  if (uid && uid !== object.metadata?.uid) {
    const reason = `the UID in the bound object reference (${uid}) does not match the UID in record. The object might have been deleted and then recreated`;
    throw conflict({ group: '', plural: kind }, name, reason);
  }
  if (kind === 'Pod') return { pod: object, node: getBoundObject(registry.store, 'nodes', namespace, nodeName) };
  return kind === 'Secret' ? { secret: object } : { node: object };
}

/** Serves OpenID Connect discovery and the key set, and returns `undefined` for any other path. */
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
