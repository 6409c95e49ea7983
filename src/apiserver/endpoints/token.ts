// A ServiceAccount's `token` subresource, and the two documents by which others can check what it issues.
import type { KubeObject, Pod } from '../../kube/manifest/kinds.ts';
import { type TokenRequest, DEFAULT_TOKEN_SECONDS } from '../../kube/types/access.ts';
import { timestamp } from '../../kube/types/types.ts';
import { afterCommit, mutate, validate } from '../admission/chain.ts';
import { ISSUER } from '../authn/names.ts';
import { ALGORITHM, type Grant, type Tokens } from '../authn/tokens.ts';
import { badRequest, conflict, notFound } from '../refusals.ts';
import { getObject } from '../registry/generic/operation.ts';
import type { Kind } from '../registry/kinds/served.ts';
import type { Answer, Call } from './call.ts';
import { checkOptions } from './parameters.ts';
import { readUnstored } from './reviews.ts';
import { writeOperation } from './write.ts';

const GROUP = 'authentication.k8s.io';
const TYPE = {
  kind: 'TokenRequest',
  apiVersion: `${GROUP}/v1`,
  schema: { $ref: 'io.k8s.api.authentication.v1.TokenRequest' },
};
const JWKS_PATH = '/openid/v1/jwks';
const SECONDS = { least: 600, usual: 3600, most: 2 ** 32 };
/** As in Kubernetes, a Pod's usual token works for a year, as many programs read the file only once. */
const EXTENDED_SECONDS = 365 * 24 * 3600;

export async function createToken(call: Call, kind: Kind): Promise<Answer> {
  const operation = writeOperation(call, kind, 'CreateOptions');
  const { name, namespace, dryRun } = operation;
  const body = (await readUnstored(call, { ...kind, ...TYPE })) as TokenRequest;
  const sent = await mutate(operation, { operation: 'CREATE', object: body }, TYPE);
  const account = getObject(operation);
  const { expirationSeconds = SECONDS.usual } = sent.spec;
  const audiences = sent.spec.audiences?.length ? sent.spec.audiences : [ISSUER];
  const spec = { ...sent.spec, audiences, expirationSeconds };
  checkOptions({ kind: TYPE.kind, group: GROUP }, { spec }, (root) => {
    const field = root.at('spec').at('expirationSeconds');
    if (expirationSeconds < SECONDS.least) field.invalid('may not specify a duration less than 10 minutes');
    if (expirationSeconds > SECONDS.most) field.invalid('may not specify a duration larger than 2^32 seconds');
  });
  const metadata = { name, namespace, uid: account.metadata?.uid, creationTimestamp: timestamp() };
  const object = { ...sent, metadata, spec, status: { token: '' } };
  const admitted = await validate(operation, { operation: 'CREATE', object });

  const bound = boundObjects(call, spec);
  const isExtended =
    bound.pod && expirationSeconds === DEFAULT_TOKEN_SECONDS && audiences.every((one) => one === ISSUER);
  const seconds = isExtended ? EXTENDED_SECONDS : expirationSeconds;
  const token = dryRun ? '' : await call.tokens.issue({ account, ...bound, audiences, seconds });
  const status = { token, expirationTimestamp: timestamp(Date.now() + 1000 * expirationSeconds) };
  await afterCommit(operation, admitted);
  return { code: 201, body: { ...object, status } };
}

function boundObjects({ backend: { store }, route }: Call, { boundObjectRef }: TokenRequest['spec']): Partial<Grant> {
  if (!boundObjectRef) return {};
  const { apiVersion = '', kind = '', name = '', uid } = boundObjectRef;
  if (apiVersion.includes('/') || !['Pod', 'Secret', 'Node'].includes(kind)) {
    throw badRequest(`cannot bind token to object of type ${apiVersion}, Kind=${kind}`);
  }
  const find = (resource: string, named: string): KubeObject | undefined =>
    store.get({ resource, namespace: resource === 'nodes' ? '' : (route.namespace ?? ''), name: named })?.object;
  const plural = `${kind.toLowerCase()}s`;
  const object = find(plural, name);
  if (!object) throw notFound({ group: '', plural }, name);
  const { serviceAccountName, nodeName = '' } = (object as Pod).spec ?? {};
  if (kind === 'Pod' && serviceAccountName !== route.name) {
    throw badRequest(
      `cannot bind token for serviceaccount "${route.name}" to pod running with different serviceaccount name.`,
    );
  }
  if (uid && uid !== object.metadata?.uid) {
    const why = `the UID in the bound object reference (${uid}) does not match the UID in record`;
    throw conflict({ group: '', plural: kind }, name, `${why}. The object might have been deleted and then recreated`);
  }
  if (kind === 'Pod') return { pod: object, node: find('nodes', nodeName) };
  return kind === 'Secret' ? { secret: object } : { node: object };
}

/** OpenID Connect's discovery, or nothing for any other path. */
export function answerIssuer(path: string, tokens: Tokens): Answer | undefined {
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
