// Resolves a command's arguments, selectors and `-f` files to objects in the API, as kubectl's resource builder does.
import { hasCode, LxpodError } from '../../../base/errors.ts';
import type { Client, Resource, Selectors } from '../../../client/client.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { printNotice, reportError } from '../messages.ts';
import { type Connection, withApi } from './connect.ts';
import type { FilenameFlags } from './manifests.ts';

export interface BuilderFlags extends FilenameFlags {
  readonly allNamespaces?: boolean;
  readonly fieldSelector?: string;
  readonly all?: boolean;
  readonly ignoreNotFound?: boolean;
}

/** What the user has asked for: one object by `name`, or else all objects of a type that match `selectors`. */
export interface Target {
  readonly resource: Resource;
  readonly name?: string;
  readonly selectors?: Selectors;
}

/** An object that has been fetched. `resource` is for its type in its own namespace. */
export interface ResourceInfo {
  readonly client: Client;
  readonly resource: Resource;
  readonly name: string;
  readonly object: KubeObject;
}

/** Connects to the API, and calls `work` with the objects that the arguments and flags select. */
export function withSelection(
  args: readonly string[],
  flags: BuilderFlags,
  work: (selection: Selection) => Promise<void>,
): Promise<void> {
  return withApi(async (api) => work(new Selection(api.client, await resolveTargets(api, args, flags), flags)));
}

export class Selection {
  readonly client: Client;
  readonly targets: readonly Target[];
  readonly #flags: BuilderFlags;

  constructor(client: Client, targets: readonly Target[], flags: BuilderFlags) {
    this.client = client;
    this.targets = targets;
    this.#flags = flags;
  }

  /** A command that changes objects calls this, so that a forgotten name never means every object of the type. */
  requireNameOrSelector(): this {
    const { all, selector = '', fieldSelector = '' } = this.#flags;
    if (all || /[^\s,]/.test(selector + fieldSelector) || this.targets.every(({ name }) => name !== undefined))
      return this;
    throw usageError(
      'resource(s) were provided, but no name was specified',
      'Add names, a selector with -l, or --all.',
    );
  }

  async fetch(targets = this.targets): Promise<ResourceInfo[]> {
    const { client } = this;
    const found: ResourceInfo[] = [];
    for (const { resource, name, selectors } of targets) {
      const objects =
        name === undefined ? (await resource.list(selectors)).items : [await resource.get(name).catch(this.onNotFound)];
      for (const object of objects.filter((each) => each !== undefined)) {
        const { namespace, name = '' } = object.metadata ?? {};
        found.push({ client, resource: client.resource(resource.type, namespace), name, object });
      }
    }
    return found;
  }

  /** For `.catch()` of a request for one named object: reports NotFound, unless `--ignore-not-found` is set. */
  readonly onNotFound = (error: unknown): undefined => {
    if (!hasCode(error, 'not-found')) throw error;
    if (!this.#flags.ignoreNotFound) reportError(error);
  };

  /** Says that nothing was found, unless an error has explained that already. */
  reportEmpty(): void {
    if (!process.exitCode) printNotice(noResourcesMessage(this.targets, this.#flags));
  }
}

export function namespaceOf(flags: Pick<BuilderFlags, 'namespace'>): string {
  return flags.namespace || 'default';
}

async function resolveTargets(api: Connection, args: readonly string[], flags: BuilderFlags): Promise<Target[]> {
  if (flags.filename) {
    if (args.length > 0 || flags.fieldSelector)
      throw usageError('-f names the objects, so it goes with no names or field selector');
    const { resolveManifests, readManifestFiles } = await import('./manifests.ts');
    return resolveManifests(api, await readManifestFiles(flags), flags);
  }
  const named = splitArguments(args);
  if (named.some(({ name }) => name !== undefined) && (flags.selector || flags.fieldSelector || flags.all)) {
    throw usageError('give either names, or a selector or --all');
  }
  const selectors = { labelSelector: flags.selector, fieldSelector: flags.fieldSelector };
  const targets: Target[] = [];
  for (const { word, name } of named) {
    for (const type of await api.discovery.resolve(word)) {
      if (name !== undefined && flags.allNamespaces && type.namespaced) {
        throw usageError('a resource cannot be retrieved by name across all namespaces');
      }
      const resource = api.client.resource(type, flags.allNamespaces ? undefined : namespaceOf(flags));
      targets.push({ resource, name, selectors });
    }
  }
  return targets;
}

/** A target's selectors for a list or a watch. */
export function selectorsOf({ name, selectors }: Target): Selectors | undefined {
  return name === undefined ? selectors : { fieldSelector: `metadata.name=${name}` };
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
