// Makes a system image of a stopped instance. The image gets its alias last, so that one without is known to be unfinished.
import { ignoring, LxpodError } from '../../base/errors.ts';
import type { Engine, Operation } from '../engine/engine.ts';
import type { Settings } from '../engine/instance-api.ts';

/** The image's property that names the instance which it was made of. */
const SOURCE_PROPERTY = 'lxpod.source';

export async function checkAliasFree(engine: Engine, alias: string): Promise<void> {
  if (!(await engine.find(`/1.0/images/aliases/${encodeURIComponent(alias)}`))) return;
  const hint = `Nothing is overwritten. \`${engine.client} image alias delete ${alias}\` frees the name.`;
  throw new LxpodError('exists', `the image local/${alias} exists already`, { hint });
}

/** Returns the fingerprint. The engine undoes any shift of the files' owners. */
export async function publishInstance(
  engine: Engine,
  instance: string,
  { description, signal }: { description: string; signal: AbortSignal },
): Promise<string> {
  signal.throwIfAborted();
  const body = {
    source: { type: 'container', name: instance },
    properties: { description, [SOURCE_PROPERTY]: instance },
  };
  const { id } = await engine.call<Operation<unknown>>('POST', '/1.0/images', { body });
  return (await engine.wait<{ fingerprint: string }>(id, signal)).fingerprint;
}

export async function addAlias(engine: Engine, name: string, fingerprint: string): Promise<void> {
  await engine.call('POST', '/1.0/images/aliases', { body: { name, target: fingerprint } });
}

/** Deletes the image of this instance, unless it has an alias. */
export async function deleteUnfinishedImage(engine: Engine, instance: string): Promise<void> {
  // The engine goes on publishing after its client has been killed, and its operation doesn't name the instance.
  type Running = { id: string; description: string };
  const { running = [] } = await engine.call<{ running?: Running[] }>('GET', '/1.0/operations?recursion=1');
  for (const { id } of running.filter(({ description }) => description === 'Downloading image'))
    await engine.wait(id).catch(ignoring('failed', 'not-found'));
  type Image = { fingerprint: string; aliases: unknown[] | null; properties: Settings | null };
  for (const { fingerprint, aliases, properties } of await engine.call<Image[]>('GET', '/1.0/images?recursion=1')) {
    if (properties?.[SOURCE_PROPERTY] === instance && !aliases?.length)
      await engine.callAndWait('DELETE', `/1.0/images/${fingerprint}`);
  }
}
