import { LxpodError } from '../../base/errors.ts';

/** An OCI image's name, normalized as Docker and containerd do. */
export interface Reference {
  readonly registry: string;
  /** Includes the registry: `docker.io/library/busybox`. */
  readonly repository: string;
  /** Includes the digest if there is one, and otherwise the tag: `docker.io/library/busybox:latest`. */
  readonly name: string;
  readonly digest?: string;
}

const LABEL = '[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?';
const REGISTRY = new RegExp(`^(?:${LABEL}(?:\\.${LABEL})*|\\[[a-fA-F0-9:]+\\])(?::\\d+)?$`);
const COMPONENT = /^[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*$/;
const MAX_PATH = 255;
const MAX_NAME = 1024;

export function isDigest(text: unknown): text is string {
  return typeof text === 'string' && /^sha256:[0-9a-f]{64}$/.test(text);
}

/** Returns an image ID's hex digits. A short ID needs 12, so that no ordinary name looks like one. */
export function parseIdPrefix(text: string): string | undefined {
  return /^(?:sha256:)?([0-9a-f]{12,64})$/.exec(text)?.[1];
}

/** Whether the first part of a name is a registry's host, by Docker's rule. */
export function looksLikeHost(part: string): boolean {
  return /[.:A-Z]/.test(part) || part === 'localhost';
}

export function parseReference(text: string): Reference {
  const invalid = (reason: string): LxpodError =>
    new LxpodError('invalid', `${JSON.stringify(text.slice(0, MAX_PATH))} is not an image name: ${reason}`);
  if (text.length > MAX_NAME) throw invalid('it is too long');
  if (text.includes('://')) throw invalid('leave out the part up to ://');
  if (/^(sha256:)?[0-9a-f]{64}$/.test(text)) throw invalid('it is an ID, which no registry can look up');

  const [, whole = '', tag, digest] = /^([^@]*?)(?::([^:/@]*))?(?:@(.*))?$/s.exec(text) ?? [];
  const parts = whole.split('/');
  const host = parts.length > 1 && looksLikeHost(parts[0] ?? '') ? parts.shift() : undefined;
  const registry = host === undefined || host === 'index.docker.io' ? 'docker.io' : host;
  if (registry === 'docker.io' && parts.length === 1) parts.unshift('library');
  const path = parts.join('/');

  if (!REGISTRY.test(registry)) throw invalid(`${JSON.stringify(registry)} is not a host`);
  if (path.length > MAX_PATH) throw invalid('it is too long');
  if (!parts.every((part) => COMPONENT.test(part))) {
    throw invalid('a repository is lower-case letters and digits, joined by . _ - or /');
  }
  if (tag !== undefined && !/^\w[\w.-]{0,127}$/.test(tag))
    throw invalid('a tag is up to 128 letters, digits, . _ or -');
  if (digest !== undefined && !isDigest(digest)) throw invalid('a digest is sha256: and 64 hex digits');

  const repository = `${registry}/${path}`;
  const name = digest ? `${repository}@${digest}` : `${repository}:${tag ?? 'latest'}`;
  return { registry, repository, name, digest };
}
