// Namespace mapping, for a restore under another name. Free text that mentions the old namespace is not changed.
import { gunzipSync, gzipSync } from 'node:zlib';
import { errorMessage, LxpodError } from '../../../base/errors.ts';
import { parseJson, stringifyJson } from '../../../base/json.ts';
import type { Secret } from '../../../kube/types/core.ts';
import type { Stored } from '../../../kube/types/object-meta.ts';
import { displayName, groupKindOf, isBinding, RELEASE_NAMESPACE, type Subject, withAnnotations } from './kinds.ts';

export interface NamespaceMapping {
  readonly from: string;
  readonly to: string;
}

interface HelmRelease {
  namespace?: string;
  manifest?: string;
  hooks?: { manifest?: string }[];
}

const MAX_RELEASE_BYTES = 64 << 20;

export function remapNamespace(original: Stored, mapping: NamespaceMapping): Stored {
  const { from, to } = mapping;
  if (from === to) return original;
  const { name, namespace, annotations } = original.metadata;
  const place = groupKindOf(original) === 'Namespace' ? { name: to } : { name, namespace: namespace && to };
  let object: Stored = { ...original, metadata: { ...original.metadata, ...place } };
  if (annotations?.[RELEASE_NAMESPACE] === from) object = withAnnotations(object, { [RELEASE_NAMESPACE]: to });
  if (isBinding(object)) object.subjects = object.subjects?.map((subject) => remapSubject(subject, mapping));
  return groupKindOf(object) === 'Secret' ? remapHelmRelease(object, mapping) : object;
}

function remapSubject(subject: Subject, { from, to }: NamespaceMapping): Subject {
  if (subject.namespace === from) return { ...subject, namespace: to };
  const account = new RegExp(`^(system:serviceaccounts?:)${from}(?=:|$)`);
  return { ...subject, name: subject.name.replace(account, `$1${to}`) };
}

/** Helm acts on the objects that its release record lists. Unchanged, the copy's record would name the originals. */
function remapHelmRelease(secret: Stored<Secret>, { from, to }: NamespaceMapping): Stored<Secret> {
  const encoded = secret.type === 'helm.sh/release.v1' && secret.data?.release;
  if (!encoded) return secret;
  const line = new RegExp(`^([ \\t]*(?:- +)?namespace: +)(["']?)${from}\\2(?=[ \\t]*(#.*)?\\r?$)`, 'gm');
  const inText = (manifest: string | undefined): string | undefined => manifest?.replace(line, `$1"${to}"`);
  try {
    // Helm encodes the release in base64, inside the Secret's own base64.
    const packed = Buffer.from(Buffer.from(encoded, 'base64').toString(), 'base64');
    const release = parseJson(gunzipSync(packed, { maxOutputLength: MAX_RELEASE_BYTES }).toString()) as HelmRelease;
    const hooks = release.hooks?.map((hook) => ({ ...hook, manifest: inText(hook.manifest) }));
    const changed = gzipSync(stringifyJson({ ...release, namespace: to, manifest: inText(release.manifest), hooks }));
    return { ...secret, data: { ...secret.data, release: Buffer.from(changed.toString('base64')).toString('base64') } };
  } catch (cause) {
    const message = `cannot move Helm's record ${displayName(secret)} to ${to}: ${errorMessage(cause)}`;
    throw new LxpodError('invalid', message, { cause });
  }
}
