// Applies `--policy`, and the Pod Security labels of Namespaces, to the manifests of `lxpod check` and `lxpod run`.
import { formatPath } from '../../machinery/field.ts';
import type { Catalog } from '../../machinery/schema/catalog.ts';
import type { Resource } from '../../machinery/schema/schema.ts';
import type { CheckResult } from '../../manifest/check.ts';
import { type Diagnostic, hasErrors } from '../../manifest/diagnostic.ts';
import type { Manifest } from '../../manifest/read.ts';
import { getWrittenObjects, isBlocking, isViolation, objectName, ruleName } from '../engine/engine.ts';
import { type Path, valueAt } from '../engine/paths.ts';
import { createResolver, staticLookups } from '../engine/resolver.ts';
import type { AnyObject } from '../engine/types.ts';
import { findPolicyKind } from '../loader/kinds.ts';
import { compilePolicies, loadPolicies } from '../loader/load.ts';
import { dryRunCreate, type DryRunResult } from './dry-run.ts';

const TOKEN_HINT =
  "The API server adds this for the ServiceAccount's token. Allow it in the policy, or set automountServiceAccountToken to false.";

/** Returns the objects as the policies mutate them, and a diagnostic for each violation. */
export async function applyPolicies(
  checked: CheckResult,
  paths?: readonly string[],
  catalog?: Catalog,
): Promise<CheckResult> {
  const loaded = paths ? await loadPolicies(paths, catalog) : compilePolicies([]);
  const diagnostics = [...loaded.diagnostics, ...checked.diagnostics];
  if (hasErrors(loaded.diagnostics)) return { ...checked, diagnostics };

  const known = [...loaded.others, ...checked.objects.map(({ object }) => object as AnyObject)];
  const types = checked.objects.map(({ resource }) => resource);
  const resolver = createResolver(staticLookups(known, types));
  // Start from the manifest as written: `check` has dropped the feature-gated fields, which the local API keeps.
  const evaluate = (manifest: Manifest, resource?: Resource): AnyObject => {
    const result = dryRunCreate(loaded.set, manifest.object, { resolver, resource });
    diagnostics.push(...toDiagnostics(result, manifest));
    return result.object;
  };
  const objects = checked.objects.map((each) => ({ ...each, object: evaluate(each.manifest, each.resource) }));
  for (const manifest of checked.unknown) evaluate(manifest);
  return { ...checked, objects, diagnostics };
}

/** Validates the Kyverno policies among the manifests, in place of warning that their kinds are unknown. */
export function checkPolicyObjects(checked: CheckResult): CheckResult {
  const policies = checked.unknown.filter(({ object }) => findPolicyKind(object));
  const positions = new Set(policies.map((manifest) => `${manifest.file}:${manifest.locate(['kind']).line}`));
  const others = checked.diagnostics.filter(
    ({ rule, file, line }) => rule !== 'UnknownKind' || !positions.has(`${file}:${line}`),
  );
  return { ...checked, diagnostics: [...others, ...compilePolicies(policies).diagnostics] };
}

function toDiagnostics({ object, results, errors }: DryRunResult, manifest: Manifest): Diagnostic[] {
  const violations = results.filter(isViolation).map((result) => {
    const { path = [], status, message, action } = result;
    const qualifier = status === 'error' ? " can't be evaluated" : action === 'Audit' ? ' (audit)' : '';
    return manifest.diagnostic(path, {
      severity: isBlocking(result) ? 'error' : 'warning',
      rule: `Policy/${ruleName(result)}`,
      field: formatPath(path),
      message: `policy ${ruleName(result)}${qualifier}: ${message}`,
      ...(isInTokenVolume(object, path) && { hint: TOKEN_HINT }),
    });
  });
  const writes = results.flatMap((result) => {
    const names = getWrittenObjects(result).map(objectName).join(', ');
    const message = `policy ${ruleName(result)} writes ${names}, but only in the API`;
    return names ? manifest.diagnostic([], { severity: 'warning', rule: 'Generated', field: '', message }) : [];
  });
  const invalid = errors.map(({ type: rule, field, path, message }) =>
    manifest.diagnostic(path, { severity: 'error', rule, field, message: `after the policies' mutations: ${message}` }),
  );
  return [...violations, ...writes, ...invalid];
}

/** The token's volume and mounts are the only ones that policies see and that the resulting Pod lacks. */
function isInTokenVolume(pod: AnyObject, path: Path): boolean {
  const list = path.findIndex((step) => step === 'volumes' || step === 'volumeMounts');
  if (pod.kind !== 'Pod' || list < 0 || typeof path[list + 1] !== 'number') return false;
  return valueAt(pod, path.slice(0, list + 2)) === undefined;
}
