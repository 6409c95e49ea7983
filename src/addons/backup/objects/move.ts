// What changes when objects come back under another namespace. Text that merely mentions the old one stays as it is.
import { gunzipSync, gzipSync } from 'node:zlib';
import { LxpodError, messageOf } from '../../../base/errors.ts';
import { parseJson, stringifyJson } from '../../../kube/manifest/json-text.ts';
import type { Secret } from '../../../kube/manifest/kinds.ts';
import type { Stored } from '../../../kube/types/object-meta.ts';
import { annotated, isBinding, kindOf, labelOf, RELEASE_NAMESPACE, type Subject } from './kinds.ts';

export interface Move {
  readonly from: string;
  readonly to: string;
}

interface Release {
  namespace?: string;
  manifest?: string;
  hooks?: { manifest?: string }[];
}

const MAX_RELEASE_BYTES = 64 << 20;

export function moved(original: Stored, move: Move): Stored {
  const { from, to } = move;
  if (from === to) return original;
  const { name, namespace, annotations } = original.metadata;
  const place = kindOf(original) === 'Namespace' ? { name: to } : { name, namespace: namespace && to };
  let object: Stored = { ...original, metadata: { ...original.metadata, ...place } };
  if (annotations?.[RELEASE_NAMESPACE] === from) object = annotated(object, { [RELEASE_NAMESPACE]: to });
  if (isBinding(object)) object.subjects = object.subjects?.map((subject) => movedSubject(subject, move));
  return kindOf(object) === 'Secret' ? movedSecret(object, move) : object;
}

function movedSubject(subject: Subject, { from, to }: Move): Subject {
  if (subject.namespace === from) return { ...subject, namespace: to };
  const account = new RegExp(`^(system:serviceaccounts?:)${from}(?=:|$)`);
  return { ...subject, name: subject.name.replace(account, `$1${to}`) };
}

/** Helm acts on the objects that its record lists, so an unchanged one would have it upgrade or delete the originals. */
function movedSecret(secret: Stored<Secret>, { from, to }: Move): Stored<Secret> {
  const encoded = secret.type === 'helm.sh/release.v1' && secret.data?.release;
  if (!encoded) return secret;
  const line = new RegExp(`^([ \\t]*(?:- +)?namespace: +)(["']?)${from}\\2(?=[ \\t]*(#.*)?\\r?$)`, 'gm');
  const inText = (manifest: string | undefined): string | undefined => manifest?.replace(line, `$1"${to}"`);
  try {
    // Helm's own base64 lies inside the Secret's.
    const packed = Buffer.from(Buffer.from(encoded, 'base64').toString(), 'base64');
    const release = parseJson(gunzipSync(packed, { maxOutputLength: MAX_RELEASE_BYTES }).toString()) as Release;
    const hooks = release.hooks?.map((hook) => ({ ...hook, manifest: inText(hook.manifest) }));
    const changed = gzipSync(stringifyJson({ ...release, namespace: to, manifest: inText(release.manifest), hooks }));
    return { ...secret, data: { ...secret.data, release: Buffer.from(changed.toString('base64')).toString('base64') } };
  } catch (cause) {
    throw new LxpodError('invalid', `cannot move Helm's record ${labelOf(secret)} to ${to}: ${messageOf(cause)}`, {
      cause,
    });
  }
}
