import { readFile } from 'node:fs/promises';
import { ignoring, LxpodError } from '../../../base/errors.ts';
import type { Engine, Operation } from '../../engine/engine.ts';
import { parseIdPrefix } from '../reference.ts';
import type { PullOptions } from '../types.ts';
import type { Remote } from './remotes.ts';

/** The part of `GET /1.0/images/FINGERPRINT` that lxpod reads. */
export interface EngineImage {
  readonly fingerprint: string;
  readonly size: number;
  readonly type: string;
  readonly aliases: readonly { readonly name: string }[] | null;
}

interface DownloadMetadata {
  readonly download_progress?: string;
}

const REPORT_MS = 250;

export function getEngineImage(engine: Engine, fingerprint: string): Promise<EngineImage | undefined> {
  return engine.call<EngineImage>('GET', `/1.0/images/${fingerprint}`).catch(ignoring('not-found'));
}

export function listEngineImages(engine: Engine): Promise<EngineImage[]> {
  return engine.call<EngineImage[]>('GET', '/1.0/images?recursion=1');
}

/** Looks an alias up, or else a fingerprint, as the engine's client does. */
export async function getImageByAlias(engine: Engine, alias: string): Promise<EngineImage | undefined> {
  const entry = await engine
    .call<{ target: string }>('GET', `/1.0/images/aliases/${encodeURIComponent(alias)}`)
    .catch(ignoring('not-found'));
  const fingerprint = entry?.target ?? parseIdPrefix(alias);
  const image = fingerprint ? await getEngineImage(engine, fingerprint) : undefined;
  if (image?.type !== 'virtual-machine') return image;
  throw new LxpodError('unsupported', `${alias} is an image for virtual machines, not for containers`);
}

/** Has the engine download an image, and returns its fingerprint. */
export async function downloadImage(
  engine: Engine,
  { remote, alias }: { remote: Remote; alias: string },
  { signal, onProgress }: PullOptions,
): Promise<string> {
  const { server, certificateFile, translate } = remote;
  const source = {
    type: 'image',
    mode: 'pull',
    image_type: 'container',
    server,
    protocol: remote.protocol === 'simplestreams' ? remote.protocol : engine.kind,
    certificate: certificateFile && (await readFile(certificateFile, 'utf8').catch(ignoring('ENOENT'))),
    alias: translate?.(alias) ?? alias,
  };
  signal?.throwIfAborted();
  const { id } = await engine.call<Operation<unknown>>('POST', '/1.0/images', { body: { source } });
  const path = `/1.0/operations/${id}`;
  // Progress and cancelling are courtesies: the wait below reports whatever goes wrong.
  const report = (): void => {
    engine.call<Operation<DownloadMetadata | null>>('GET', path).then(
      ({ metadata }) => {
        const percent = /(\d+)%/.exec(metadata?.download_progress ?? '')?.[1];
        if (percent) onProgress?.({ stage: 'download', doneBytes: 0, totalBytes: 0, fraction: Number(percent) / 100 });
      },
      () => {},
    );
  };
  const timer = onProgress && setInterval(report, REPORT_MS);
  try {
    return (await engine.wait<{ fingerprint: string }>(id, signal)).fingerprint;
  } finally {
    clearInterval(timer);
    if (signal?.aborted) await engine.call('DELETE', path).catch(() => {});
  }
}
