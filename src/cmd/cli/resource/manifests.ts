// The objects that `-f` names.
import { LxpodError } from '../../../base/errors.ts';
import { isObject } from '../../../base/json.ts';
import type { Resource } from '../../../client/client.ts';
import type { PathSegment } from '../../../kube/machinery/field.ts';
import type { Catalog } from '../../../kube/machinery/schema/catalog.ts';
import { matchesLabels, parseLabelSelector } from '../../../kube/machinery/selector.ts';
import type { Diagnostic } from '../../../kube/manifest/diagnostic.ts';
import { loadInputs } from '../../../kube/manifest/load.ts';
import { eachManifest, type Manifest } from '../../../kube/manifest/read.ts';
import { renderDiagnostics } from '../../../kube/manifest/report.ts';
import type { ObjectMeta, ResourceType } from '../../../kube/types/meta.ts';
import type { Connection } from './connect.ts';

export interface FilenameFlags {
  readonly filename?: readonly string[];
  readonly recursive?: boolean;
  readonly namespace?: string;
  readonly selector?: string;
}

export interface ManifestFiles {
  readonly manifests: Manifest[];
  readonly findings: Diagnostic[];
  /** Knows the kinds that the server will have once the files' CRDs are applied. */
  readonly catalog?: Catalog;
}

/** A manifest with its place in the API. */
export interface ResolvedManifest {
  readonly manifest: Manifest;
  readonly resource: Resource;
  readonly namespace: string | undefined;
  readonly name: string;
}

export async function readManifestFiles({
  filename = [],
  recursive = false,
  selector = '',
}: FilenameFlags): Promise<ManifestFiles> {
  const url = filename.find((path) => /^https?:\/\//.test(path));
  if (url) throw new LxpodError('usage', '-f takes no URL', { hint: `Download it first, or pipe it in with -f -.` });
  const requirements = parseLabelSelector(selector);
  const { inputs, diagnostics: findings } = await loadInputs(filename, { recursive });
  const all = inputs.flatMap((input) => [...eachManifest(input, findings)]);
  const manifests = all.filter((manifest) => matchesLabels(requirements, metadataOf(manifest).labels));
  if (manifests.length === 0 && findings.length === 0) {
    const where = filename.map((path) => (path === '-' ? 'the standard input' : path)).join(', ');
    throw new LxpodError(
      'invalid',
      `there are no objects in ${where}${all.length > 0 ? ` that match ${selector}` : ''}`,
    );
  }
  return { manifests, findings };
}

/** Finds each manifest's kind and namespace. It throws unless every file is sound and every manifest has a place. */
export async function resolveManifests(
  { client, discovery }: Connection,
  files: ManifestFiles,
  flags: FilenameFlags,
): Promise<ResolvedManifest[]> {
  const findings = [...files.findings];
  const resolved: ResolvedManifest[] = [];
  for (const manifest of files.manifests) {
    const { apiVersion, kind } = manifest.object;
    const { name, generateName, namespace: ownNamespace } = metadataOf(manifest);
    const type =
      typeof apiVersion === 'string' &&
      typeof kind === 'string' &&
      ((await discovery.forKind(apiVersion, kind)) ?? definedType(files, apiVersion, kind));
    if (!type) {
      findings.push(
        errorAt(
          manifest,
          ['kind'],
          `no matches for kind ${JSON.stringify(kind)} in version ${JSON.stringify(apiVersion)}`,
        ),
      );
    } else if (typeof name !== 'string' || !name) {
      findings.push(
        errorAt(
          manifest,
          ['metadata', 'name'],
          `Required value${generateName ? ': generateName names no object' : ''}`,
        ),
      );
    } else if (type.namespaced && ownNamespace && flags.namespace && ownNamespace !== flags.namespace) {
      const message = `the namespace from the provided object "${ownNamespace}" does not match the namespace "${flags.namespace}"`;
      findings.push(errorAt(manifest, ['metadata', 'namespace'], message));
    } else {
      const namespace = type.namespaced ? String(ownNamespace || flags.namespace || 'default') : undefined;
      resolved.push({ manifest, resource: client.resource(type, namespace), namespace, name });
    }
  }
  reportDiagnostics(findings);
  return resolved;
}

function definedType({ catalog }: ManifestFiles, apiVersion: string, kind: string): ResourceType | undefined {
  const resource = catalog?.find(apiVersion, kind);
  return resource?.schema.$ref ? undefined : resource;
}

export function errorAt(manifest: Manifest, path: PathSegment[], message: string, hint?: string): Diagnostic {
  const field = path
    .map((step) => (typeof step === 'number' ? `[${step}]` : `.${step}`))
    .join('')
    .slice(1);
  return manifest.diagnostic(path, { severity: 'error', rule: 'Refused', field, message, hint });
}

export function printDiagnostics(diagnostics: readonly Diagnostic[]): void {
  const color = process.stderr.isTTY && process.stderr.hasColors();
  if (diagnostics.length > 0) process.stderr.write(renderDiagnostics(diagnostics, { color }));
}

/** Prints the diagnostics, and throws if one of them is an error. */
export function reportDiagnostics(findings: readonly Diagnostic[]): void {
  printDiagnostics(findings);
  const errors = findings.filter(({ severity }) => severity === 'error').length;
  if (errors > 0)
    throw new LxpodError(
      'invalid',
      `${errors} ${errors === 1 ? 'error' : 'errors'} in the manifests; nothing was changed`,
    );
}

function metadataOf({ object: { metadata } }: Manifest): ObjectMeta {
  return isObject(metadata) ? metadata : {};
}
