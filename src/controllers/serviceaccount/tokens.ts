import { decodeJwt } from 'jose';
import type { Manager } from '../../client/controller/manager.ts';
import { ROOT_CA } from '../../kube/admission/mutations.ts';
import type { ServiceAccountClaims } from '../../kube/types/auth.ts';
import type { Secret, ServiceAccount } from '../../kube/types/core.ts';
import { isDeleted } from '../../kube/types/meta.ts';
import { type KeyedObject, parseStorageKey, serviceAccountKey, storageKey } from '../../kube/types/object-key.ts';
import type { RootCaOptions } from './namespace-defaults.ts';

export interface TokenOptions extends RootCaOptions {
  /** Signs a token that is valid for as long as both objects exist. */
  readonly issueSecretToken: (account: ServiceAccount, secret: Secret) => Promise<string>;
}

const TOKEN_SECRET_TYPE = 'kubernetes.io/service-account-token';
const ACCOUNT_NAME_ANNOTATION = 'kubernetes.io/service-account.name';
const ACCOUNT_UID_ANNOTATION = 'kubernetes.io/service-account.uid';

/** Puts a token into each Secret that asks for one by its type, and deletes the Secret when its ServiceAccount is gone. */
export async function startTokenController(manager: Manager, options: TokenOptions): Promise<void> {
  const loopback = options.loopback.withoutPolicies();
  const tokenSecretKeys = (secrets: KeyedObject[]): string[] =>
    secrets.filter(({ object }) => (object as Secret).type === TOKEN_SECRET_TYPE).map(({ key }) => storageKey(key));
  const { queue } = manager
    .controller({ subject: 'the token of', reconcile: (key) => reconcile({ ...options, loopback }, key) })
    .watches(loopback.source('secrets'), (secret) => tokenSecretKeys([secret]))
    .watches(loopback.source('serviceaccounts'), (account) =>
      tokenSecretKeys(loopback.list('secrets').filter(({ key }) => key.namespace === account.key.namespace)),
    );
  loopback.delayResponses(['secrets', 'serviceaccounts'], queue);
  await queue.idle();
}

async function reconcile({ loopback, rootCa, issueSecretToken }: TokenOptions, key: string): Promise<void> {
  const current = loopback.get(parseStorageKey(key));
  const secret: Secret | undefined = current?.object;
  if (!current || secret?.type !== TOKEN_SECRET_TYPE || isDeleted(secret)) return;
  const { metadata = {}, data = {} } = secret;
  const { annotations = {}, namespace = '' } = metadata;
  const account = loopback.get(serviceAccountKey(namespace, annotations[ACCOUNT_NAME_ANNOTATION] ?? ''))?.object;
  const accountUid = account?.metadata?.uid;

  const claims = readClaims(Buffer.from(data.token ?? '', 'base64').toString());
  if (claims?.serviceaccount && claims.secret?.uid === metadata.uid) {
    if (claims.serviceaccount.uid !== accountUid) await loopback.delete(current);
    return;
  }
  // A copied Secret, such as one from a backup, holds a token that was revoked with the original, and gets a new one.
  // A token that the user supplied has no UID annotation, and is kept.
  const hasUsersToken = data.token && !annotations[ACCOUNT_UID_ANNOTATION];
  if (!account || !accountUid || secret.immutable || hasUsersToken) return;
  const token = await issueSecretToken(account, secret);
  await loopback.update(current, () => ({
    ...secret,
    metadata: { ...metadata, annotations: { ...annotations, [ACCOUNT_UID_ANNOTATION]: accountUid } },
    data: { ...data, [ROOT_CA.key]: btoa(rootCa), namespace: btoa(namespace), token: btoa(token) },
  }));
}

/** Reads the claims of a token without verifying it. */
function readClaims(token: string): Partial<ServiceAccountClaims> | undefined {
  try {
    return decodeJwt<{ 'kubernetes.io'?: ServiceAccountClaims }>(token)['kubernetes.io'];
  } catch {
    return undefined;
  }
}
