// Loads policies from files, for the commands.
import { identifyKind, removedIn } from '../../machinery/decode/identify.ts';
import { Field } from '../../machinery/field.ts';
import { Catalog } from '../../machinery/schema/catalog.ts';
import { findClosest } from '../../machinery/suggest.ts';
import { toDiagnostic } from '../../manifest/check.ts';
import { type Diagnostic, emptyFileDiagnostic, hasErrors } from '../../manifest/diagnostic.ts';
import { loadInputs } from '../../manifest/load.ts';
import { eachManifest, type Manifest } from '../../manifest/read.ts';
import { splitApiVersion } from '../../types/group-version.ts';
import type { PolicySet } from '../engine/engine.ts';
import type { AnyObject, Policy } from '../engine/types.ts';
import { compilePolicyObject, isPolicyObject, toPolicySet } from './compile.ts';
import { findPolicyKind, POLICY_KINDS } from './kinds.ts';
import { checkMatchedKinds } from './matched-kinds.ts';

interface LoadedPolicies {
  readonly set: PolicySet;
  /** The other objects in the files, such as ConfigMaps and parameters, which rules can look up. */
  readonly others: readonly AnyObject[];
  /** If there is an error among these, the set is incomplete and must not be used. */
  readonly diagnostics: Diagnostic[];
}

/** Reads files, the manifests in directories, and standard input for `-`. */
export async function loadManifests(
  paths: readonly string[],
): Promise<{ manifests: Manifest[]; diagnostics: Diagnostic[] }> {
  const { inputs, diagnostics } = await loadInputs(paths);
  return { manifests: inputs.flatMap((input) => [...eachManifest(input, diagnostics)]), diagnostics };
}

/**
 * Reports an invalid `kind` or `apiVersion`, which no rule would match. A version that Kubernetes has removed is only a
 * warning, because some policies look for those.
 */
export function checkKind(manifest: Manifest, catalog = new Catalog()): Diagnostic[] {
  const root = new Field(manifest.object);
  identifyKind(root, catalog);
  const severity = removedIn(String(root.value['apiVersion']), String(root.value['kind'])) ? 'warning' : 'error';
  return root.errors.map((error) => ({ ...toDiagnostic(manifest, error), severity }));
}

export function compilePolicies(manifests: readonly Manifest[]): LoadedPolicies {
  const diagnostics: Diagnostic[] = [];
  const parts = manifests
    .filter(({ object }) => isPolicyObject(object) || isMistypedPolicy(object))
    .flatMap((manifest) => {
      const { compiled, errors } = compilePolicyObject(manifest.object);
      if (compiled) errors.push(...checkMatchedKinds(manifest.object));
      diagnostics.push(...errors.map((error) => toDiagnostic(manifest, error)));
      return compiled ?? [];
    });
  return {
    set: toPolicySet(parts),
    others: manifests.map(({ object }) => object).filter((each) => !isPolicyObject(each)),
    diagnostics,
  };
}

/** Whether this is a policy with a typo in its `apiVersion`, which must not pass for some other kind of object. */
function isMistypedPolicy({ apiVersion, kind }: AnyObject): boolean {
  const groups = POLICY_KINDS.filter((each) => each.kind === kind).map(({ group }) => group);
  const { group } = splitApiVersion(String(apiVersion));
  return groups.length > 0 && (!group.includes('.') || findClosest(group, groups) !== undefined);
}

/** Loads the policies that the command line names. Finding none is an error, because every object would then pass. */
export async function loadPolicies(paths: readonly string[], catalog?: Catalog): Promise<LoadedPolicies> {
  const read = await loadManifests(paths);
  const loaded = compilePolicies(read.manifests);
  // Report a mistyped kind in the other objects too, or rules would silently fail to find them.
  const others = new Set(loaded.others);
  const mistyped = read.manifests
    .filter(({ object }) => others.has(object) && !isMistypedPolicy(object))
    .flatMap((each) => checkKind(each, catalog))
    .filter(({ rule }) => rule === 'NotSupported');
  const diagnostics = [...read.diagnostics, ...loaded.diagnostics, ...mistyped];
  if (loaded.set.policies.length === 0 && !hasErrors(diagnostics))
    diagnostics.push(emptyFileDiagnostic(paths.join(', '), 'there is no policy in it'));
  return { ...loaded, set: { ...loaded.set, policies: loaded.set.policies.toSorted(byStorageOrder) }, diagnostics };
}

/** Sorts as the API server does, so that the result of mutations doesn't depend on the order of the files. */
function byStorageOrder({ source: a }: Policy, { source: b }: Policy): number {
  const rankOf = (source: AnyObject): number => POLICY_KINDS.findIndex((kind) => kind === findPolicyKind(source));
  const [first = '', second = ''] = [a.metadata?.name, b.metadata?.name];
  return rankOf(a) - rankOf(b) || Number(first > second) - Number(first < second);
}
