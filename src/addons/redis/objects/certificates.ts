// The TLS files that the Pods mount. They change in three versions, each of which all nodes load before the next is
// written: trust the new certificate too, show it, and trust it alone. So no two nodes ever refuse each other.
import { createPrivateKey, type KeyObject, type X509Certificate } from 'node:crypto';
import { LxpodError } from '../../../base/errors.ts';
import type { Secret } from '../../../kube/manifest/kinds.ts';
import { nodesServiceName, serviceHost, TLS_DIRECTORY, tlsSecretName } from '../names.ts';
import { databaseServiceName } from '../render/services.ts';
import { hashOf } from './accounts.ts';
import { certificatesIn, type Identity, issueIdentity, readIdentity } from './identity.ts';
import { putSecret, type SecretKeeper, textIn } from './secrets.ts';

interface Version {
  readonly identity: Identity;
  readonly trusted: readonly X509Certificate[];
}

const pem = (certificates: readonly X509Certificate[]): string => [...new Set(certificates.map(String))].join('');
const includes = (all: readonly X509Certificate[], some: readonly X509Certificate[]): boolean =>
  pem([...all, ...some]) === pem(all);

/** Valkey's settings for the files that the Secret now holds. */
export function tlsSettings(secret: Secret | undefined): Record<string, string> {
  return settingsFor(textIn(secret, 'version'));
}

function settingsFor(version: string): Record<string, string> {
  const path = `${TLS_DIRECTORY}/${version}`;
  return { 'tls-cert-file': `${path}.crt`, 'tls-key-file': `${path}.key`, 'tls-ca-cert-file': `${path}.ca` };
}

export function trustedIn(secret: Secret | undefined): X509Certificate[] {
  return certificatesIn(textIn(secret, `${textIn(secret, 'version')}.ca`));
}

/**
 * Writes the next version, if one is due. `isLoaded` says whether every node runs on the present one. Returns whether
 * the Secret was already as it is to stay.
 */
export async function syncCertificates(
  keeper: SecretKeeper,
  { passphrase, isLoaded }: { passphrase: string; isLoaded: boolean },
): Promise<boolean> {
  const { secrets, source } = keeper;
  const secret = secrets.get(tlsSecretName(source.name), source.namespace);
  const version = textIn(secret, 'version');
  const own = storedIdentity(secret, 'own', passphrase) ?? (await issueIdentity(hostsOf(keeper)));
  const wanted = usersIdentity(keeper) ?? own;
  const shown = storedIdentity(secret, version, passphrase);
  const next = shown
    ? advance({ identity: shown, trusted: trustedIn(secret) }, wanted, isLoaded)
    : { identity: wanted, trusted: wanted.chain };

  const lock = source.spec.encryptPkeys ? { cipher: 'aes-256-cbc', passphrase } : undefined;
  const name = hashOf(JSON.stringify([pem(next.identity.chain), pem(next.trusted), lock])).slice(0, 12);
  if (name === version) return pem(next.trusted) === pem(wanted.chain);
  const exported = (key: KeyObject): string => key.export({ type: 'pkcs8', format: 'pem', ...lock }).toString();
  const isNew = !shown || pem(shown.chain) !== pem(next.identity.chain);
  const settings = { ...settingsFor(name), 'tls-auth-clients': 'no' };
  await putSecret(keeper, tlsSecretName(source.name), {
    version: name,
    generation: String(Number(textIn(secret, 'generation')) + Number(isNew)),
    [`${name}.crt`]: pem(next.identity.chain),
    [`${name}.key`]: exported(next.identity.key),
    [`${name}.ca`]: pem(next.trusted),
    'own.crt': pem(own.chain),
    'own.key': exported(own.key),
    'tls.conf': Object.entries(settings)
      .map((setting) => `${setting.join(' ')}\n`)
      .join(''),
  });
  return false;
}

function advance(present: Version, wanted: Identity, isLoaded: boolean): Version {
  if (!includes(present.trusted, wanted.chain)) return { ...present, trusted: [...present.trusted, ...wanted.chain] };
  if (!isLoaded) return present;
  const isShown = pem(present.identity.chain) === pem(wanted.chain);
  return { identity: wanted, trusted: isShown ? wanted.chain : present.trusted };
}

/** Throws `invalid` if the user's certificate is missing or can't be used. */
export function checkCertificate(keeper: SecretKeeper): void {
  usersIdentity(keeper);
}

function usersIdentity({ secrets, source: { namespace, spec } }: SecretKeeper): Identity | undefined {
  const name = spec.certificates?.proxyCertificateSecretName;
  if (!name) return undefined;
  const secret = secrets.get(name, namespace);
  if (!secret)
    throw new LxpodError('invalid', `spec.certificates.proxyCertificateSecretName: there is no Secret ${name}`);
  return readIdentity(secret, { toRoot: spec.dataInternodeEncryption ?? false });
}

function storedIdentity(secret: Secret | undefined, stem: string, passphrase: string): Identity | undefined {
  try {
    const key = createPrivateKey({ key: textIn(secret, `${stem}.key`), passphrase });
    return { chain: certificatesIn(textIn(secret, `${stem}.crt`)), key };
  } catch {
    // There is none yet, or its passphrase went with the internal Secret.
    return undefined;
  }
}

function hostsOf({ source: { name, namespace, clusterDomain } }: SecretKeeper): string[] {
  return [name, databaseServiceName(name), `*.${nodesServiceName(name)}`].map((each) =>
    serviceHost(each, namespace, clusterDomain),
  );
}
