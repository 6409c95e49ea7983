import { ROOT_CA } from '../../../kube/admission/mutations.ts';
import { Field } from '../../../kube/machinery/field.ts';
import { getPodTemplate } from '../../../kube/machinery/pod.ts';
import { type ConfigMap, DEFAULT_SERVICE_ACCOUNT, type Secret } from '../../../kube/types/core.ts';
import { serviceAccountKey } from '../../authn/names.ts';
import { issuedFor, type ServiceAccountTokens } from '../../authn/tokens.ts';
import { CLUSTER_ROLES } from '../../authz/rbac.ts';
import type { Entry } from '../../storage/history.ts';
import { storageKey, type Store } from '../../storage/store.ts';
import { type Chore, ifMissing, type Repair } from './upkeep.ts';

const TOKEN_TYPE = 'kubernetes.io/service-account-token';
const ACCOUNT_NAME = 'kubernetes.io/service-account.name';
const ACCOUNT_UID = 'kubernetes.io/service-account.uid';

/** Each Namespace's default account, and the certificate by which its Pods know the API. */
export function namespaceContents(ca: string): Chore {
  return {
    concerns: ({ key: { resource, name } }) =>
      resource === 'namespaces' ||
      (resource === 'serviceaccounts' && name === DEFAULT_SERVICE_ACCOUNT) ||
      (resource === 'configmaps' && name === ROOT_CA.name),
    plan: (store) =>
      [...store.entries('namespaces')]
        .filter(({ object }) => !object.metadata?.deletionTimestamp)
        .flatMap(({ key: { name } }) => [
          ...ifMissing(store, serviceAccountKey(name, DEFAULT_SERVICE_ACCOUNT)),
          ...rootCa(store, name, ca),
        ]),
  };
}

function rootCa(store: Store, namespace: string, ca: string): Repair[] {
  const key = { resource: 'configmaps', namespace, name: ROOT_CA.name };
  const stored: ConfigMap = store.get(key)?.object ?? { metadata: { name: key.name } };
  if (stored.data?.[ROOT_CA.key] === ca) return [];
  if (stored.immutable) return stored.metadata?.deletionTimestamp ? [] : [{ key }];
  return [{ key, object: { ...stored, data: { [ROOT_CA.key]: ca }, binaryData: undefined } as ConfigMap }];
}

/**
 * A store that has no default roles yet was written while Pods needed no account. Its workloads get the accounts that
 * they name, or they could never replace a Pod.
 */
export const ACCOUNTS_OF_OLDER_WORKLOADS: Chore = {
  concerns: () => false,
  plan(store) {
    if (store.get({ resource: CLUSTER_ROLES, namespace: '', name: 'system:basic-user' })) return [];
    const keys = [...store.entries()].flatMap(({ key, object }) => {
      const name = getPodTemplate(new Field(object))?.value.spec?.serviceAccountName;
      return name ? [serviceAccountKey(key.namespace, name)] : [];
    });
    return [...new Map(keys.map((key) => [storageKey(key), key])).values()].flatMap((key) => ifMissing(store, key));
  },
};

/** Fills each Secret that asks for an account's token, and deletes it with that account. */
export function tokenSecrets(tokens: ServiceAccountTokens, ca: string): Chore {
  const isTokenSecret = ({ key, object }: Entry): boolean =>
    key.resource === 'secrets' && (object as Secret).type === TOKEN_TYPE;
  const encode = (text: string): string => Buffer.from(text).toString('base64');

  const planOne = async (store: Store, { key, object }: Entry): Promise<Repair[]> => {
    const { metadata = {}, data = {}, immutable }: Secret = object;
    const { annotations = {} } = metadata;
    if (metadata.deletionTimestamp) return [];
    const account = store.get(serviceAccountKey(key.namespace, annotations[ACCOUNT_NAME] ?? ''))?.object;
    const uid = account?.metadata?.uid;
    const issued = issuedFor(Buffer.from(data.token ?? '', 'base64').toString());
    if (issued && issued.secret?.uid === metadata.uid) return issued.serviceaccount.uid === uid ? [] : [{ key }];
    // A copy, as from a backup, holds a token that died with its original. One that the user put there stays.
    if (!account || !uid || immutable || (data.token && !annotations[ACCOUNT_UID])) return [];
    const token = await tokens.issue({ account, secret: object });
    const filled: Secret = {
      ...object,
      metadata: { ...metadata, annotations: { ...annotations, [ACCOUNT_UID]: uid } },
      data: { ...data, [ROOT_CA.key]: encode(ca), namespace: encode(key.namespace), token: encode(token) },
    };
    return [{ key, object: filled }];
  };
  return {
    concerns: (entry) => entry.key.resource === 'serviceaccounts' || isTokenSecret(entry),
    async plan(store) {
      const secrets = [...store.entries('secrets')].filter(isTokenSecret);
      return (await Promise.all(secrets.map((entry) => planOne(store, entry)))).flat();
    },
  };
}
