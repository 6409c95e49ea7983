// A cluster's Secrets: the users' credentials, and the internal ones that its Pods mount.
import { randomBytes } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { LxpodError } from '../../../base/errors.ts';
import type { Informer } from '../../../client/cache/informer.ts';
import type { Manager } from '../../../client/controller/manager.ts';
import { warningEvent } from '../../../client/controller/plan.ts';
import type { EventRecorder } from '../../../client/events.ts';
import type { Secret } from '../../../kube/manifest/kinds.ts';
import { newControllerRef, type Stored } from '../../../kube/types/object-meta.ts';
import { SECRETS } from '../../../kube/types/types.ts';
import { isValkeyUsername, UNFIT_USERNAME } from '../api/idle-fields.ts';
import type { IgnoredField } from '../api/types.ts';
import { INTERNAL_USER, internalSecretName, OPERATOR_USER, type StoredCluster } from '../names.ts';
import { credentialsSecret } from '../render/render.ts';
import { labelsOf, metadataOf, type Source } from '../render/target.ts';
import { accountFiles, type Accounts, FORMAT, hashOf, parseAccounts } from './accounts.ts';
import { claimFor, isMadeFor } from './ownership.ts';

export interface SecretKeeper {
  readonly control: Manager;
  readonly recorder: EventRecorder;
  readonly secrets: Informer<Secret>;
  readonly cluster: StoredCluster;
  readonly source: Source;
}

/** On the users' Secret: the name that the manifest last asked for. */
const ASKED_USERNAME = 'redis.lxpod.io/username';
const MAX_RETIRED = 16;

const encode = (text: string): string => Buffer.from(text).toString('base64');
const newPassword = (): string => randomBytes(18).toString('hex');

export function bytesIn(secret: Secret | undefined, key: string): Buffer {
  return Buffer.from(secret?.data?.[key] ?? '', 'base64');
}

export function textIn(secret: Secret | undefined, key: string): string {
  return bytesIn(secret, key).toString();
}

/**
 * Brings the users' credentials into the internal Secret, and returns the internal password. If that Secret was
 * deleted, it gets the `known` password again, which the running nodes have.
 */
export async function syncAccounts(keeper: SecretKeeper, known: string | undefined): Promise<string> {
  const { secrets, source, recorder, cluster } = keeper;
  const given = await credentials(keeper);
  const refuse = (fault: string): never => {
    throw new LxpodError('invalid', `the Secret ${given.metadata?.name} ${fault}`);
  };
  const username = textIn(given, 'username') || textIn(credentialsSecret(source), 'username');
  if ([INTERNAL_USER, OPERATOR_USER].includes(username))
    refuse(`has the user name ${username}, which is the operator's own`);
  if (bytesIn(given, 'password').length === 0) refuse('has no password');
  const passwords = ['password', 'old_password'].map((key) => bytesIn(given, key)).filter(({ length }) => length > 0);

  const name = internalSecretName(source.name);
  const internal = secrets.get(name, source.namespace);
  const before = textIn(internal, 'accounts') ? parseAccounts(textIn(internal, 'accounts')) : undefined;
  if (!isValkeyUsername(username) && ![before?.username, source.spec.username].includes(username)) {
    const message = `the username in the Secret ${given.metadata?.name} has no effect: ${UNFIT_USERNAME}`;
    recorder.record(cluster, warningEvent('NoEffect', message));
  }
  const earlier = before ? [...before.retired, before.username] : [];
  const accounts: Accounts = {
    format: FORMAT,
    username,
    hashes: [...new Set(passwords.map(hashOf))].sort(),
    retired: earlier.filter((each) => each !== username && each !== 'default').slice(-MAX_RETIRED),
  };
  const password = textIn(internal, 'password') || known || newPassword();
  await putSecret(keeper, name, accountFiles(accounts, password));
  return password;
}

/** `spec.username`, if the Secret names someone else. */
export function overriddenFields(secrets: Informer<Secret>, source: Source): IgnoredField[] {
  const { username } = source.spec;
  const name = credentialsSecret(source).metadata?.name ?? '';
  const given = textIn(secrets.get(name, source.namespace), 'username');
  return username && given && given !== username
    ? [{ field: 'spec.username', reason: `the Secret ${name} has another user name` }]
    : [];
}

/** A Secret that was not made for this cluster is only read. In its own, a new `spec.username` replaces the name. */
async function credentials({ control, secrets, cluster, source }: SecretKeeper): Promise<Secret> {
  const wanted = credentialsSecret(source);
  const name = wanted.metadata?.name ?? '';
  const present = secrets.get(name, source.namespace);
  const asked = present?.metadata.annotations?.[ASKED_USERNAME];
  if (present && (asked === undefined || !isMadeFor(cluster, present))) return present;
  // A new password would shut all clients out, for what may be a typing mistake.
  if (!present && name !== source.name && secrets.get(internalSecretName(source.name), source.namespace))
    throw new LxpodError('invalid', `spec.clusterCredentialSecretName: there is no Secret ${name}`);
  const base = present ?? {
    ...wanted,
    metadata: { ...wanted.metadata, ownerReferences: [newControllerRef(cluster)] },
    data: { password: encode(newPassword()) },
  };
  const annotations = { ...base.metadata.annotations, [ASKED_USERNAME]: wanted.data.username };
  const labels = { ...base.metadata.labels, ...labelsOf(source) };
  const data = { ...base.data, ...(asked !== wanted.data.username && wanted.data) };
  const object = { ...base, metadata: { ...base.metadata, annotations, labels }, data };
  if (present && isDeepStrictEqual(object, present)) return present;
  return control.write({ verb: present ? 'update' : 'create', type: SECRETS, object });
}

/** Has an internal Secret hold exactly these files. */
export async function putSecret(
  { control, secrets, cluster, source }: SecretKeeper,
  name: string,
  files: Record<string, string>,
): Promise<void> {
  const present: Stored<Secret> | undefined = secrets.get(name, source.namespace);
  const data = Object.fromEntries(Object.entries(files).map(([key, text]) => [key, encode(text)]));
  const ownerReferences = claimFor(cluster, present);
  const labels = { ...present?.metadata.labels, ...labelsOf(source) };
  const metadata = { ...(present?.metadata ?? metadataOf(source, name)), labels, ownerReferences };
  if (isDeepStrictEqual([present?.metadata, present?.data], [metadata, data])) return;
  const object = { metadata, data };
  await control.write({ verb: present ? 'update' : 'create', type: SECRETS, object });
}
