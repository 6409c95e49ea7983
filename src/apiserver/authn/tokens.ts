// Service accounts' tokens: JWTs with Kubernetes' claims. None is stored, and each is judged by the objects that it names.
import {
  createHash,
  createPrivateKey,
  createPublicKey,
  generateKeyPairSync,
  type KeyObject,
  randomUUID,
} from 'node:crypto';
import { join } from 'node:path';
import { errors, type JWTPayload, jwtVerify, SignJWT } from 'jose';
import { readRecord, writeRecord } from '../../base/state/record.ts';
import type { BoundObject, ServiceAccountClaims } from '../../kube/types/auth.ts';
import type { Pod } from '../../kube/types/core.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import type { Store } from '../storage/store.ts';
import { type AuthenticatedUser, serviceAccountUser, type UserInfo } from './user.ts';

export interface TokenSpec {
  readonly account: KubeObject;
  /** The token dies with these too. */
  readonly pod?: Pod;
  readonly secret?: KubeObject;
  readonly node?: KubeObject;
  readonly audiences?: readonly string[];
  /** Without it, the token never expires. */
  readonly seconds?: number;
}

export type TokenResult =
  | { readonly user: AuthenticatedUser; readonly audiences: string[]; readonly error?: undefined }
  | { readonly user?: undefined; readonly error: string };

type Claims = JWTPayload & { 'kubernetes.io': ServiceAccountClaims };

/** The issuer of every token, and also the default audience. */
export const ISSUER = 'https://kubernetes.default.svc.cluster.local';
export const ALGORITHM = 'ES256';
/** For a clock that is set back a little, and for an object that is a little late in going. */
const LEEWAY_SECONDS = 60;

export class ServiceAccountTokens {
  readonly #store: Store;
  readonly #privateKey: KeyObject;
  readonly #publicKey: KeyObject;
  readonly #keyId: string;

  constructor(store: Store, privateKey: KeyObject) {
    this.#store = store;
    this.#privateKey = privateKey;
    this.#publicKey = createPublicKey(privateKey);
    this.#keyId = createHash('sha256')
      .update(this.#publicKey.export({ type: 'spki', format: 'der' }))
      .digest('base64url');
  }

  /** With it, another program can check a token's signature by itself. */
  get publicJwk(): object {
    return { use: 'sig', kid: this.#keyId, alg: ALGORITHM, ...this.#publicKey.export({ format: 'jwk' }) };
  }

  issue({ account, pod, secret, node, audiences = [ISSUER], seconds }: TokenSpec): Promise<string> {
    const toReference = ({ metadata }: KubeObject): BoundObject => ({ name: metadata?.name ?? '', uid: metadata?.uid });
    const { namespace = '', name = '' } = account.metadata ?? {};
    const now = Math.floor(Date.now() / 1000);
    const claims: Claims = {
      aud: [...audiences],
      exp: seconds && now + seconds,
      iat: now,
      iss: ISSUER,
      jti: randomUUID(),
      'kubernetes.io': {
        namespace,
        node: node && toReference(node),
        pod: pod && toReference(pod),
        secret: secret && toReference(secret),
        serviceaccount: toReference(account),
      },
      nbf: now,
      sub: serviceAccountUser({ namespace, name }).name,
    };
    return new SignJWT(claims).setProtectedHeader({ alg: ALGORITHM, kid: this.#keyId }).sign(this.#privateKey);
  }

  /** Who holds this token, if it is meant for one of these audiences. */
  async verify(token: string, targetAudiences: readonly string[] = [ISSUER]): Promise<TokenResult> {
    let claims: Claims;
    try {
      const options = { issuer: ISSUER, algorithms: [ALGORITHM], clockTolerance: LEEWAY_SECONDS };
      claims = (await jwtVerify<Claims>(token, this.#publicKey, options)).payload;
    } catch (error) {
      if (!(error instanceof errors.JOSEError)) throw error;
      return { error: error instanceof errors.JWTExpired ? 'service account token has expired' : error.message };
    }
    const tokenAudiences = [claims.aud ?? []].flat();
    const audiences = targetAudiences.filter((audience) => tokenAudiences.includes(audience));
    if (audiences.length === 0) {
      return {
        error: `token audiences ${JSON.stringify(tokenAudiences)} is invalid for the target audiences ${JSON.stringify(targetAudiences)}`,
      };
    }
    const isRevoked = (): boolean => this.#isRevoked(claims['kubernetes.io']);
    if (isRevoked()) return { error: 'service account token has been invalidated' };
    return { user: { ...userFromClaims(claims), isRevoked }, audiences };
  }

  #isRevoked({ namespace, serviceaccount, pod, secret, node }: ServiceAccountClaims): boolean {
    const isGone = (resource: string, reference: BoundObject | undefined): boolean => {
      if (!reference) return false;
      const key = { resource, namespace: resource === 'nodes' ? '' : namespace, name: reference.name };
      const { uid, deletionTimestamp = '' } = this.#store.get(key)?.object.metadata ?? {};
      return uid !== reference.uid || Date.parse(deletionTimestamp) < Date.now() - 1000 * LEEWAY_SECONDS;
    };
    // A Pod's token names its node only to say where it is.
    const bound = pod ? isGone('pods', pod) : isGone('secrets', secret) || isGone('nodes', node);
    return bound || isGone('serviceaccounts', serviceaccount);
  }
}

function userFromClaims({ jti, 'kubernetes.io': { namespace, serviceaccount, pod, node } }: Claims): UserInfo {
  const attributes = {
    'credential-id': `JTI=${jti}`,
    'node-name': node?.name,
    'node-uid': node?.uid,
    'pod-name': pod?.name,
    'pod-uid': pod?.uid,
  };
  const extra = Object.entries(attributes).flatMap(([key, value]): [string, string[]][] =>
    value ? [[`authentication.kubernetes.io/${key}`, [value]]] : [],
  );
  return {
    ...serviceAccountUser({ namespace, name: serviceaccount.name }),
    uid: serviceaccount.uid,
    extra: Object.fromEntries(extra),
  };
}

const KEY_FORMAT = 1;

/** The key that signs tokens. Only the process that has the store in `folder` open may ask for it. */
export async function loadSigningKey(directory: string): Promise<KeyObject> {
  const path = join(directory, 'token-key.json');
  const stored = await readRecord<{ key: string }>(path, KEY_FORMAT);
  if (stored) return createPrivateKey(stored.key);
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const key = privateKey.export({ type: 'pkcs8', format: 'pem' }).toString();
  await writeRecord(path, KEY_FORMAT, { key }, { mode: 0o600, durable: true });
  return createPrivateKey(key);
}
