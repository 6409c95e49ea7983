import { ignoring } from '../../base/errors.ts';
import { defaultPaths } from '../../base/host/paths.ts';
import type { EngineKind } from '../../runtime/engine/discover.ts';
import { findEngine } from '../../runtime/engine/engine.ts';
import { openImages } from '../../runtime/image/open.ts';
import type { Image, ImageLibrary, PullOptions } from '../../runtime/image/types.ts';
import { interruptible } from './interrupt.ts';
import { formatError } from './main.ts';
import { TabWriter } from './output/columns.ts';
import { formatBytes, createProgressBar } from './progress.ts';

export interface ImageFlags {
  readonly engine?: EngineKind;
  readonly output?: 'json' | 'name';
  readonly name?: string;
}

export async function pullImages(names: readonly string[], flags: ImageFlags): Promise<void> {
  const images = await open(flags);
  await interruptible((signal) =>
    forEach(names, signal, async (name) => {
      const { id } = await withProgress(name, (onProgress) => images.pull(name, { signal, onProgress }));
      print([[id, name]]);
    }),
  );
}

export async function importImages(file: string, flags: ImageFlags): Promise<void> {
  const images = await open(flags);
  const imported = await interruptible((signal) =>
    withProgress(file, (onProgress) => images.import(file, { name: flags.name, signal, onProgress })),
  );
  print(imported.flatMap((image) => namesOf(image).map((name) => [image.id, name])));
  if (imported.some(({ tags }) => tags.length === 0)) {
    process.stderr.write('The archive gives its image no name. To give it one, import it with --name.\n');
  }
}

export async function removeImages(names: readonly string[], flags: ImageFlags): Promise<void> {
  const images = await open(flags);
  await forEach(names, undefined, async (name) => {
    await images.untag(name);
    print([[`removed ${name}`]]);
  });
}

export async function listImages(flags: ImageFlags): Promise<void> {
  const images = await open(flags);
  const all = [...(await images.list()), ...(await images.listAliased())];
  const unique = [...new Map(all.map((image) => [image.id, image])).values()];
  if (flags.output === 'json') {
    const items = unique.map(({ id, kind, tags, digests, bytes }) => ({ id, kind, tags, digests, bytes }));
    process.stdout.write(`${JSON.stringify(items, null, 2)}\n`);
    return;
  }
  const rows = unique
    .flatMap((image) => namesOf(image).map((name) => ({ ...image, name })))
    .sort((a, b) => a.name.localeCompare(b.name));
  if (flags.output === 'name') print(rows.map(({ name, id }) => [name === NO_NAME ? id : name]));
  else if (rows.length === 0) process.stderr.write('No images found.\n');
  else {
    const cells = rows.map(({ name, kind, id, bytes }) => [name, kind, id.slice(7, 19), formatBytes(bytes)]);
    print([['NAME', 'KIND', 'ID', 'SIZE'], ...cells]);
  }
}

const NO_NAME = '<none>';

function namesOf({ tags, digests }: Image): readonly string[] {
  return [tags, digests].find((names) => names.length > 0) ?? [NO_NAME];
}

/** OCI images need no engine, so only one that the user asked for has to be there. */
async function open({ engine: kind }: ImageFlags): Promise<ImageLibrary> {
  const engine = await (kind ? findEngine(kind) : findEngine().catch(ignoring('unavailable')));
  return openImages({ paths: defaultPaths(), engine });
}

async function withProgress<T>(label: string, work: (onProgress: PullOptions['onProgress']) => Promise<T>): Promise<T> {
  const bar = createProgressBar(label);
  return work(bar.update).finally(bar.done);
}

/** One name's failure doesn't keep the others from being tried. */
async function forEach(
  names: readonly string[],
  signal: AbortSignal | undefined,
  work: (name: string) => Promise<void>,
): Promise<void> {
  for (const name of names) {
    if (signal?.aborted) return;
    await work(name).catch((error: unknown) => {
      process.stderr.write(formatError('lxpod', error));
      process.exitCode = 1;
    });
  }
}

function print(rows: readonly (readonly string[])[]): void {
  process.stdout.write(new TabWriter().format(rows));
}
