// Reconciles a cluster's Secrets: the credentials Secret that users read, and the internal ones that the Pods mount.
import { randomBytes } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { LxpodError } from '../../../base/errors.ts';
import type { Informer } from '../../../client/cache/informer.ts';
import { warningEvent } from '../../../client/controller/plan.ts';
import { type Secret, SECRETS } from '../../../kube/types/core.ts';
import { newControllerRef, type Stored } from '../../../kube/types/meta.ts';
import { INTERNAL_USER, internalSecretName, OPERATOR_USER } from '../api/names.ts';
import { INVALID_USERNAME_REASON, isValkeyUsername } from '../api/no-effect-fields.ts';
import type { IgnoredField } from '../api/types.ts';
import { labelsOf, metadataOf, type RenderInput } from '../render/input.ts';
import { credentialsSecret } from '../render/render.ts';
import { accountFiles, type Accounts, ACCOUNTS_FORMAT, parseAccounts, sha256 } from '../valkey/acl.ts';
import { belongsTo, ownerReferencesFor } from './apply.ts';
import type { ClusterContext } from './context.ts';

/** On the credentials Secret: the user name that the manifest last asked for. */
const USERNAME_ANNOTATION = 'redis.lxpod.io/username';
const MAX_RETIRED = 16;

const encode = (text: string): string => Buffer.from(text).toString('base64');
const newPassword = (): string => randomBytes(18).toString('hex');

function secretBytes(secret: Secret | undefined, key: string): Buffer {
  return Buffer.from(secret?.data?.[key] ?? '', 'base64');
}

export function secretText(secret: Secret | undefined, key: string): string {
  return secretBytes(secret, key).toString();
}

/**
 * Copies the credentials into the internal Secret, and returns the internal password. If that Secret was deleted, it is
 * created again with `knownPassword`, which the running nodes still use.
 */
export async function syncAccounts(context: ClusterContext, knownPassword: string | undefined): Promise<string> {
  const { secrets, input, recorder, cluster } = context;
  const given = await syncCredentials(context);
  const fail = (reason: string): never => {
    throw new LxpodError('invalid', `the Secret ${given.metadata?.name} ${reason}`);
  };
  const username = secretText(given, 'username') || secretText(credentialsSecret(input), 'username');
  if ([INTERNAL_USER, OPERATOR_USER].includes(username))
    fail(`has the user name ${username}, which is the operator's own`);
  const passwords = ['password', 'old_password'].map((key) => secretBytes(given, key));
  if (!passwords[0]?.length) fail('has no password');

  const name = internalSecretName(input.name);
  const internal = secrets.get(name, input.namespace);
  const before = secretText(internal, 'accounts') ? parseAccounts(secretText(internal, 'accounts')) : undefined;
  if (!isValkeyUsername(username) && ![before?.username, input.spec.username].includes(username)) {
    const message = `the username in the Secret ${given.metadata?.name} has no effect: ${INVALID_USERNAME_REASON}`;
    recorder.record(cluster, warningEvent('NoEffect', message));
  }
  const earlier = before ? [...before.retired, before.username] : [];
  const accounts: Accounts = {
    format: ACCOUNTS_FORMAT,
    username,
    hashes: [...new Set(passwords.filter(({ length }) => length > 0).map(sha256))].sort(),
    retired: earlier.filter((each) => each !== username && each !== 'default').slice(-MAX_RETIRED),
  };
  const password = secretText(internal, 'password') || knownPassword || newPassword();
  await writeInternalSecret(context, name, accountFiles(accounts, password));
  return password;
}

/** Reports `spec.username` as ignored if the credentials Secret has another user name. */
export function ignoredCredentialFields(secrets: Informer<Secret>, input: RenderInput): IgnoredField[] {
  const { username } = input.spec;
  const name = credentialsSecret(input).metadata?.name ?? '';
  const given = secretText(secrets.get(name, input.namespace), 'username');
  return username && given && given !== username
    ? [{ field: 'spec.username', reason: `the Secret ${name} has another user name` }]
    : [];
}

/** Creates the credentials Secret, or applies a new `spec.username` to it. A Secret of the user's own is only read. */
async function syncCredentials({ manager, secrets, cluster, input }: ClusterContext): Promise<Secret> {
  const desired = credentialsSecret(input);
  const name = desired.metadata?.name ?? '';
  const live = secrets.get(name, input.namespace);
  const appliedUsername = live?.metadata.annotations?.[USERNAME_ANNOTATION];
  if (live && (appliedUsername === undefined || !belongsTo(cluster, live))) return live;
  // The name may be a typo, and generating a new password would lock all clients out.
  if (!live && name !== input.name && secrets.get(internalSecretName(input.name), input.namespace))
    throw new LxpodError('invalid', `spec.clusterCredentialSecretName: there is no Secret ${name}`);
  const base = live ?? {
    ...desired,
    metadata: { ...desired.metadata, ownerReferences: [newControllerRef(cluster)] },
    data: { password: encode(newPassword()) },
  };
  const annotations = { ...base.metadata.annotations, [USERNAME_ANNOTATION]: desired.data.username };
  const labels = { ...base.metadata.labels, ...labelsOf(input) };
  const data = { ...base.data, ...(appliedUsername !== desired.data.username && desired.data) };
  const object = { ...base, metadata: { ...base.metadata, annotations, labels }, data };
  if (live && isDeepStrictEqual(object, live)) return live;
  return manager.write({ verb: live ? 'update' : 'create', type: SECRETS, object });
}

/** Creates or updates an internal Secret so that it holds exactly these files. */
export async function writeInternalSecret(
  { manager, secrets, cluster, input }: ClusterContext,
  name: string,
  files: Record<string, string>,
): Promise<void> {
  const live: Stored<Secret> | undefined = secrets.get(name, input.namespace);
  const data = Object.fromEntries(Object.entries(files).map(([key, text]) => [key, encode(text)]));
  const ownerReferences = ownerReferencesFor(cluster, live);
  const labels = { ...live?.metadata.labels, ...labelsOf(input) };
  const metadata = { ...(live?.metadata ?? metadataOf(input, name)), labels, ownerReferences };
  if (isDeepStrictEqual([live?.metadata, live?.data], [metadata, data])) return;
  const object = { metadata, data };
  await manager.write({ verb: live ? 'update' : 'create', type: SECRETS, object });
}
