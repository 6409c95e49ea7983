import { LxpodError } from '../../base/errors.ts';
import { looksLikeHost, parseReference, type Reference } from './reference.ts';
import type { Remote, Remotes } from './remotes.ts';

/** The name of an image on one of the engine's remotes or, without `remote`, in the engine itself. */
export interface SystemName {
  readonly kind: 'system';
  /** `REMOTE/ALIAS:latest`, as kubelet would ask for it. */
  readonly name: string;
  readonly alias: string;
  readonly remote?: Remote;
}

interface OciName extends Reference {
  readonly kind: 'oci';
}

export type ImageName = SystemName | OciName;

export interface LxeNaming {
  /** The remote on which a name without a slash is looked up. The default is `local`. */
  readonly defaultRemote?: string;
  /** The engine client's config.yml, in place of the default ones. */
  readonly remoteConfig?: string;
}

/** Forces a system image. It looks like a registry's host, so that kubelet accepts the name. */
const SYSTEM_PREFIX = 'system.lxpod/';
const LOCAL = 'local';

/**
 * Returns what a name may refer to, in the order to try. It is a system image if its first part is `local` or a remote,
 * and it has no tag other than `latest`. A leading registry host forces an OCI image, and `system.lxpod/` a system
 * image.
 */
export async function parseImageName(
  text: string,
  remotes: () => Promise<Remotes>,
  lxe?: LxeNaming,
): Promise<ImageName[]> {
  const forced = text.startsWith(SYSTEM_PREFIX);
  const bare = (forced ? text.slice(SYSTEM_PREFIX.length) : text).replace(/:latest$/, '');
  // LXE drops the prefix that older kubelets added, and keeps a tag as part of the alias.
  const path = lxe ? bare.replace(/^docker\.io\/library\//, '') : bare;
  const [first = '', ...rest] = path.split('/');

  async function system(remoteName: string, given: string): Promise<SystemName | undefined> {
    const alias = lxe ? given.replace(':', '%') : given;
    if (!/^[^\s:@]+$/.test(alias) || alias.split('/').some((part) => /^\.{0,2}$/.test(part))) return undefined;
    const name = `${remoteName}/${given}${given.includes(':') ? '' : ':latest'}`;
    if (remoteName === LOCAL) return { kind: 'system', name, alias };
    const remote = (await remotes()).get(remoteName);
    return remote && { kind: 'system', name, alias, remote };
  }

  const onDefault = (): Promise<SystemName | undefined> => system(lxe?.defaultRemote || LOCAL, path);
  if (forced) {
    const name = rest.length > 0 ? await system(first, rest.join('/')) : await onDefault();
    if (name) return [name];
    const known = [LOCAL, ...(await remotes()).keys()].join(', ');
    throw new LxpodError('invalid', `${JSON.stringify(text)} is not of the form ${SYSTEM_PREFIX}REMOTE/ALIAS`, {
      hint: `The remotes are: ${known}.`,
    });
  }
  if (rest.length > 0 && !looksLikeHost(first)) {
    const name = await system(first, rest.join('/'));
    if (name) return [name];
  }

  const aliases = lxe && rest.length === 0 ? [await system(LOCAL, path), await onDefault()] : [];
  const candidates = [...new Map(aliases.flatMap((name) => (name ? [[name.name, name]] : []))).values()];
  try {
    return [...candidates, { kind: 'oci', ...parseReference(text) }];
  } catch (error) {
    if (candidates.length > 0) return candidates;
    const [, remoteName = '', alias] = /^([^/:]+):(.+\/.+)$/.exec(bare) ?? [];
    if (!(error instanceof LxpodError) || !alias) throw error;
    throw new LxpodError('invalid', error.message, { hint: `A system image is written ${remoteName}/${alias}.` });
  }
}
