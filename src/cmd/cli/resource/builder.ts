// Resolves a command's arguments, selectors and `-f` files to objects in the API, as kubectl's resource builder does.
import { hasCode, LxpodError } from '../../../base/errors.ts';
import type { Resource, Selectors } from '../../../client/client.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { reportError } from '../messages.ts';
import type { Connection } from './connect.ts';
import type { FilenameFlags } from './manifests.ts';

export interface BuilderFlags extends FilenameFlags {
  readonly allNamespaces?: boolean;
  readonly fieldSelector?: string;
  readonly all?: boolean;
  readonly ignoreNotFound?: boolean;
}

/** What the user has asked for: one object by `name`, or else all objects of a type that match `selection`. */
export interface Target {
  readonly resource: Resource;
  readonly name?: string;
  readonly selection?: Selectors;
}

/** An object that has been fetched, with a client for its type in its own namespace. */
export interface ResourceInfo {
  readonly resource: Resource;
  readonly name: string;
  readonly object: KubeObject;
}

export function namespaceOf(flags: Pick<BuilderFlags, 'namespace'>): string {
  return flags.namespace || 'default';
}

export async function resolveTargets(api: Connection, args: readonly string[], flags: BuilderFlags): Promise<Target[]> {
  if (flags.filename) {
    if (args.length > 0 || flags.fieldSelector)
      throw usageError('-f names the objects, so it goes with no names or field selector');
    const { resolveManifests: placeManifests, readManifestFiles: readFiles } = await import('./manifests.ts');
    const placed = await placeManifests(api, await readFiles(flags), flags);
    return placed.map(({ resource, name }) => ({ resource, name }));
  }
  const named = splitArguments(args);
  if (named.some(({ name }) => name !== undefined) && (flags.selector || flags.fieldSelector || flags.all)) {
    throw usageError('give either names, or a selector or --all');
  }
  const selection = { labelSelector: flags.selector, fieldSelector: flags.fieldSelector };
  const targets: Target[] = [];
  for (const { word, name } of named) {
    for (const type of await api.discovery.resolve(word)) {
      if (name !== undefined && flags.allNamespaces && type.namespaced) {
        throw usageError('a resource cannot be retrieved by name across all namespaces');
      }
      const resource = api.client.resource(type, flags.allNamespaces ? undefined : namespaceOf(flags));
      targets.push({ resource, name, selection });
    }
  }
  return targets;
}

/** A command that changes objects calls this, so that a forgotten name never means every object of the type. */
export function requireNameOrSelector(targets: readonly Target[], flags: BuilderFlags): void {
  const hasSelector = /[^\s,]/.test(`${flags.selector ?? ''}${flags.fieldSelector ?? ''}`);
  if (flags.all || hasSelector || targets.every(({ name }) => name !== undefined)) return;
  throw usageError('resource(s) were provided, but no name was specified', 'Add names, a selector with -l, or --all.');
}

/** Fetches the targets' objects. A named object that doesn't exist is reported, unless `--ignore-not-found` is set. */
export async function fetchObjects(
  { client }: Connection,
  targets: readonly Target[],
  flags: BuilderFlags,
): Promise<ResourceInfo[]> {
  const found: ResourceInfo[] = [];
  for (const { resource, name, selection } of targets) {
    const objects =
      name === undefined
        ? (await resource.list(selection)).items
        : [await resource.get(name).catch(handleNotFound(flags))];
    for (const object of objects.filter((each) => each !== undefined)) {
      const { metadata = {} } = object;
      found.push({ resource: client.resource(resource.type, metadata.namespace), name: metadata.name ?? '', object });
    }
  }
  return found;
}

/** For `.catch()` of a request for one named object: reports NotFound and goes on. */
export function handleNotFound({ ignoreNotFound }: BuilderFlags): (error: unknown) => undefined {
  return (error) => {
    if (!hasCode(error, 'not-found')) throw error;
    if (!ignoreNotFound) reportError(error);
    return undefined;
  };
}

export function noResourcesMessage(targets: readonly Target[], flags: BuilderFlags): string {
  const isOneNamespace = !flags.allNamespaces && targets.some(({ resource }) => resource.type.namespaced);
  return isOneNamespace ? `No resources found in ${namespaceOf(flags)} namespace.` : 'No resources found';
}

function splitArguments(args: readonly string[]): { word: string; name?: string }[] {
  const [first, ...names] = args;
  if (!first) throw usageError('name the type of object, such as pods, or a manifest with -f');
  if (args.some((arg) => arg.includes('/'))) {
    return args.map((arg) => {
      const [, word, name] = /^([^/,]+)\/([^/]+)$/.exec(arg) ?? [];
      if (!word) throw usageError(`"${arg}" is not TYPE/NAME`, 'Write either "pod web db" or "pod/web pod/db".');
      return { word, name };
    });
  }
  const words = [...new Set(first.split(',').filter(Boolean))];
  return words.flatMap((word) => (names.length > 0 ? names.map((name) => ({ word, name })) : [{ word }]));
}

function usageError(message: string, hint?: string): LxpodError {
  return new LxpodError('usage', message, { hint });
}
