// Reads the manifests that `-f` names, and resolves each to its resource and namespace in the API.
import { LxpodError } from '../../../base/errors.ts';
import { isObject } from '../../../base/json.ts';
import type { Resource } from '../../../client/client.ts';
import { formatPath, type PathSegment } from '../../../kube/machinery/field.ts';
import type { Catalog } from '../../../kube/machinery/schema/catalog.ts';
import { matchesLabels, parseLabelSelector } from '../../../kube/machinery/selector.ts';
import { apiGroupHint } from '../../../kube/machinery/k3s-hints.ts';
import type { Diagnostic } from '../../../kube/manifest/diagnostic.ts';
import { loadInputs } from '../../../kube/manifest/load.ts';
import { eachManifest, type Manifest } from '../../../kube/manifest/read.ts';
import type { ObjectMeta, ResourceType } from '../../../kube/types/meta.ts';
import { reportDiagnostics } from '../diagnostics.ts';
import type { Connection } from './connect.ts';

export interface FilenameFlags {
  readonly filename?: readonly string[];
  readonly recursive?: boolean;
  readonly namespace?: string;
  readonly selector?: string;
}

interface ManifestFiles {
  readonly manifests: Manifest[];
  readonly diagnostics: Diagnostic[];
  /** Has the kinds that the server will serve once the files' CRDs are applied. */
  readonly catalog?: Catalog;
}

/** A manifest, with a client for its type and namespace. */
export interface ResolvedManifest {
  readonly manifest: Manifest;
  readonly resource: Resource;
  readonly namespace: string | undefined;
  readonly name: string;
}

export async function readManifestFiles(flags: FilenameFlags): Promise<ManifestFiles> {
  const { filename = [], recursive = false, selector = '' } = flags;
  const url = filename.find((path) => /^https?:\/\//.test(path));
  if (url) throw new LxpodError('usage', '-f takes no URL', { hint: `Download it first, or pipe it in with -f -.` });
  const requirements = parseLabelSelector(selector);
  const { inputs, diagnostics } = await loadInputs(filename, { recursive });
  const all = inputs.flatMap((input) => [...eachManifest(input, diagnostics)]);
  const manifests = all.filter((manifest) => matchesLabels(requirements, metadataOf(manifest).labels));
  if (manifests.length === 0 && diagnostics.length === 0) {
    const where = filename.map((path) => (path === '-' ? 'the standard input' : path)).join(', ');
    const matching = all.length > 0 ? ` that match ${selector}` : '';
    throw new LxpodError('invalid', `there are no objects in ${where}${matching}`);
  }
  return { manifests, diagnostics };
}

/** Finds each manifest's type and namespace. Unless all are valid, it prints the errors and throws. */
export async function resolveManifests(
  { client, discovery }: Connection,
  files: ManifestFiles,
  flags: FilenameFlags,
): Promise<ResolvedManifest[]> {
  const diagnostics = [...files.diagnostics];
  const resolved: ResolvedManifest[] = [];
  for (const manifest of files.manifests) {
    const { apiVersion, kind } = manifest.object;
    const { name, generateName, namespace: ownNamespace } = metadataOf(manifest);
    const type =
      typeof apiVersion === 'string' &&
      typeof kind === 'string' &&
      ((await discovery.forKind(apiVersion, kind)) ?? definedType(files, apiVersion, kind));
    if (!type) {
      const message = `no matches for kind ${JSON.stringify(kind)} in version ${JSON.stringify(apiVersion)}`;
      diagnostics.push(errorAt(manifest, ['kind'], message, apiGroupHint(apiVersion)));
    } else if (typeof name !== 'string' || !name) {
      const message = `Required value${generateName ? ': generateName names no object' : ''}`;
      diagnostics.push(errorAt(manifest, ['metadata', 'name'], message));
    } else if (type.namespaced && ownNamespace && flags.namespace && ownNamespace !== flags.namespace) {
      const message = `the namespace from the provided object "${ownNamespace}" does not match the namespace "${flags.namespace}"`;
      diagnostics.push(errorAt(manifest, ['metadata', 'namespace'], message));
    } else {
      const namespace = type.namespaced ? String(ownNamespace || flags.namespace || 'default') : undefined;
      resolved.push({ manifest, resource: client.resource(type, namespace), namespace, name });
    }
  }
  reportDiagnostics(diagnostics);
  return resolved;
}

/** A type that a CRD in the same files defines. Built-in kinds, which have a `$ref`, are left to discovery. */
function definedType({ catalog }: ManifestFiles, apiVersion: string, kind: string): ResourceType | undefined {
  const resource = catalog?.find(apiVersion, kind);
  return resource?.schema.$ref ? undefined : resource;
}

export function errorAt(manifest: Manifest, path: PathSegment[], message: string, hint?: string): Diagnostic {
  return manifest.diagnostic(path, { severity: 'error', rule: 'Refused', field: formatPath(path), message, hint });
}

function metadataOf({ object: { metadata } }: Manifest): ObjectMeta {
  return isObject(metadata) ? metadata : {};
}
