// What `--policy`, and Namespaces' Pod Security labels, add to `lxpod check` and `lxpod run`.
import { Field, type PathSegment } from '../../machinery/field.ts';
import type { CheckedObject, CheckResult } from '../../manifest/check.ts';
import { type Diagnostic, hasErrors } from '../../manifest/diagnostic.ts';
import { isViolation, isBlocking, type PolicyResult } from '../engine/engine.ts';
import { createResolver, staticLookups } from '../engine/resolver.ts';
import type { AnyObject } from '../engine/types.ts';
import { findPolicyKind } from '../loader/kinds.ts';
import { compilePolicies, loadPolicies } from '../loader/load.ts';
import { objectName, dryRunCreate, ruleName } from './dry-run.ts';

/** Mutates the objects, and reports at their lines what an Enforce or an Audit rule says. */
export async function applyPolicies(checked: CheckResult, paths?: readonly string[]): Promise<CheckResult> {
  const { set, others, findings: ofPolicies } = paths ? await loadPolicies(paths) : compilePolicies([]);
  const findings = [...ofPolicies, ...checked.diagnostics];
  if (hasErrors(ofPolicies)) return { ...checked, diagnostics: findings };
  const known = [...others, ...checked.objects.map(({ object }) => object as AnyObject)];
  const resolver = createResolver(
    staticLookups(
      known,
      checked.objects.map(({ resource }) => resource),
    ),
  );

  const review = ({
    object,
    resource,
    manifest,
  }: Omit<CheckedObject, 'resource'> & Partial<CheckedObject>): AnyObject => {
    const { object: mutated, results, faults } = dryRunCreate(set, object as AnyObject, { resolver, resource });
    for (const result of results.filter(isViolation)) findings.push(toDiagnostic(result, manifest));
    for (const result of results) {
      const made = result.target && result.patched ? [result.patched] : (result.generated ?? []);
      const message = `policy ${ruleName(result)} writes ${made.map(objectName).join(', ')}, but only in the API`;
      if (made.length > 0)
        findings.push(manifest.diagnostic([], { severity: 'warning', rule: 'Generated', field: '', message }));
    }
    for (const { type, field, path, message } of faults) {
      findings.push(
        manifest.diagnostic(path, {
          severity: 'error',
          rule: type,
          field,
          message: `after the policies' mutations: ${message}`,
        }),
      );
    }
    return mutated;
  };
  const objects = checked.objects.map((each) => ({ ...each, object: review(each) }));
  for (const manifest of checked.unknown) review({ object: manifest.object, manifest });
  return { ...checked, objects, diagnostics: findings };
}

/** Checks the policies among the objects, whose kinds no schema knows. */
export function checkPolicyObjects(checked: CheckResult): CheckResult {
  const policies = checked.unknown.filter(({ object }) => findPolicyKind(object));
  const places = new Set(policies.map((manifest) => `${manifest.file}:${manifest.locate(['kind']).line}`));
  const others = checked.diagnostics.filter(
    ({ rule, file, line }) => rule !== 'UnknownKind' || !places.has(`${file}:${line}`),
  );
  return { ...checked, diagnostics: [...others, ...compilePolicies(policies).findings] };
}

export function toDiagnostic(result: PolicyResult, manifest: CheckedObject['manifest']): Diagnostic {
  const { path = [], status, message, action } = result;
  const field = path.reduce<Field>(
    (parent, step: PathSegment) => new Field(undefined, parent, step),
    new Field(undefined),
  ).name;
  const how = status === 'error' ? " can't be evaluated" : action === 'Audit' ? ' (audit)' : '';
  return manifest.diagnostic(path, {
    severity: isBlocking(result) ? 'error' : 'warning',
    rule: `Policy/${ruleName(result)}`,
    field,
    message: `policy ${ruleName(result)}${how}: ${message}`,
  });
}
