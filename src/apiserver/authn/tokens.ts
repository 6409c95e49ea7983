// ServiceAccount tokens: JWTs with Kubernetes' claims. No token is stored. One is valid while the objects that it names
// exist.
import * as crypto from 'node:crypto';
import { join } from 'node:path';
import { errors, type JWTPayload, jwtVerify, SignJWT } from 'jose';
import { readRecord, writeRecord } from '../../base/state/record.ts';
import type { BoundObject, ServiceAccountClaims } from '../../kube/types/auth.ts';
import type { Pod } from '../../kube/types/core.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import type { Store } from '../storage/store.ts';
import { serviceAccountUser, type UserInfo } from './user.ts';

export interface TokenSpec {
  readonly account: KubeObject;
  /** Deleting one of these objects also revokes the token. */
  readonly pod?: Pod;
  readonly secret?: KubeObject;
  readonly node?: KubeObject;
  readonly audiences?: readonly string[];
  /** The token's lifetime. By default it never expires. */
  readonly seconds?: number;
}

type TokenResult =
  | { readonly user: UserInfo; readonly audiences: string[]; readonly error?: undefined }
  | { readonly user?: undefined; readonly error: string };

type Claims = JWTPayload & { 'kubernetes.io': ServiceAccountClaims };

/** The issuer of every token, and also the default audience. */
export const ISSUER = 'https://kubernetes.default.svc.cluster.local';
export const ALGORITHM = 'ES256';
/** Tolerates a clock that is set back, and keeps a token valid for this long after its object's `deletionTimestamp`. */
const LEEWAY_SECONDS = 60;
const KEY_FORMAT = 1;

export class ServiceAccountTokens {
  readonly #store: Store;
  readonly #privateKey: crypto.KeyObject;
  readonly #publicKey: crypto.KeyObject;
  readonly #keyId: string;

  constructor(store: Store, privateKey: crypto.KeyObject) {
    this.#store = store;
    this.#privateKey = privateKey;
    this.#publicKey = crypto.createPublicKey(privateKey);
    this.#keyId = crypto
      .createHash('sha256')
      .update(this.#publicKey.export({ type: 'spki', format: 'der' }))
      .digest('base64url');
  }

  /** The public key, with which other programs can verify a token's signature. */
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
      jti: crypto.randomUUID(),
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

  /** Returns the token's user if the token is valid for one of these audiences. */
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
      const [actual, target] = [JSON.stringify(tokenAudiences), JSON.stringify(targetAudiences)];
      return { error: `token audiences ${actual} is invalid for the target audiences ${target}` };
    }
    const isRevoked = (): boolean => this.#isRevoked(claims['kubernetes.io']);
    if (isRevoked()) return { error: 'service account token has been invalidated' };
    return { user: { ...userFromClaims(claims), isRevoked }, audiences };
  }

  #isRevoked({ namespace, serviceaccount, pod, secret, node }: ServiceAccountClaims): boolean {
    const isGone = (resource: string, reference: BoundObject | undefined): boolean => {
      if (!reference) return false;
      const object = getBoundObject(this.#store, resource, namespace, reference.name);
      const { uid, deletionTimestamp = '' } = object?.metadata ?? {};
      return uid !== reference.uid || Date.parse(deletionTimestamp) < Date.now() - 1000 * LEEWAY_SECONDS;
    };
    // A Pod's token names its node only for information, and isn't revoked with the node.
    const bound = pod ? isGone('pods', pod) : isGone('secrets', secret) || isGone('nodes', node);
    return bound || isGone('serviceaccounts', serviceaccount);
  }
}

/** Looks up an object that a token of an account in `namespace` can be bound to. */
export function getBoundObject(
  store: Store,
  resource: string,
  namespace: string,
  name: string,
): KubeObject | undefined {
  return store.get({ resource, namespace: resource === 'nodes' ? '' : namespace, name })?.object;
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

/** Loads or generates the key that signs tokens. The caller must have the store in `directory` open. */
export async function loadSigningKey(directory: string): Promise<crypto.KeyObject> {
  const path = join(directory, 'token-key.json');
  const stored = await readRecord<{ key: string }>(path, KEY_FORMAT);
  if (stored) return crypto.createPrivateKey(stored.key);
  const { privateKey } = crypto.generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const key = privateKey.export({ type: 'pkcs8', format: 'pem' }).toString();
  await writeRecord(path, KEY_FORMAT, { key }, { mode: 0o600, durable: true });
  return privateKey;
}
