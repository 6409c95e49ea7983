import { LxpodError } from '../../../base/errors.ts';
import { stringifyJson } from '../../../base/json.ts';
import { decode } from '../../../kube/machinery/decode/decode.ts';
import { Catalog } from '../../../kube/machinery/schema/catalog.ts';
import { toDiagnostic } from '../../../kube/manifest/check.ts';
import { type Diagnostic, hasErrors } from '../../../kube/manifest/diagnostic.ts';
import type { Manifest } from '../../../kube/manifest/read.ts';
import { renderDiagnostics } from '../../../kube/manifest/report.ts';
import { isFailure, type PolicyResult } from '../../../kube/policy/engine/engine.ts';
import type { AnyObject } from '../../../kube/policy/engine/types.ts';
import { createMockResolver, readContext, readUser } from '../../../kube/policy/kyverno-test/mocks.ts';
import { TestFileReader } from '../../../kube/policy/kyverno-test/reader.ts';
import { type Values, VALUES } from '../../../kube/policy/kyverno-test/schema.ts';
import { checkKind, loadManifests, loadPolicies } from '../../../kube/policy/loader/load.ts';
import { dryRunCreate, type DryRunResult, objectName, ruleName } from '../../../kube/policy/offline/dry-run.ts';
import { summarize, toPolicyReport } from '../../../kube/policy/offline/policy-report.ts';
import { ADDON_KINDS } from '../../cli/addon-kinds.ts';
import { getPrinter } from '../../cli/printers/printers.ts';
import { oneLine } from './text.ts';

export interface ApplyFlags {
  readonly resource?: string[];
  readonly valuesFile?: string;
  readonly userinfo?: string;
  readonly contextFile?: string;
  readonly policyReport?: boolean;
  readonly auditWarn?: boolean;
  readonly output: 'text' | 'json' | 'yaml';
}

export async function apply(paths: string[], flags: ApplyFlags): Promise<void> {
  const reviews = await reviewFiles(paths, flags);
  if (!reviews || reviews.some(({ results, faults }) => results.some(isFailure) || faults.length > 0))
    process.exitCode = 1;
  if (!reviews) return;
  const yaml = await getPrinter('yaml');
  const json = (value: unknown): string => `${stringifyJson(value, undefined, 2)}\n`;
  if (flags.policyReport)
    process.stdout.write((flags.output === 'json' ? json : yaml)(toPolicyReport(reviews, Date.now())));
  else if (flags.output === 'json')
    process.stdout.write(json({ summary: summarize(reviews), objects: reviews.map(asJson) }));
  else {
    // With `-o yaml` the output is manifests alone, ready to be applied.
    const isText = flags.output === 'text';
    const report = isText ? process.stdout : process.stderr;
    report.write(reviews.flatMap(linesOf).join(''));
    report.write(
      oneLine(
        Object.entries(summarize(reviews))
          .map(([status, count]) => `${status}: ${count}`)
          .join(', '),
      ),
    );
    const objects = reviews.flatMap((each) => [
      ...(each.isMutated || !isText ? [each.object] : []),
      ...effectsOf(each),
    ]);
    process.stdout.write(
      (isText && objects.length > 0 ? '---\n' : '') + objects.map((object) => yaml(object)).join(''),
    );
  }
}

/** Returns nothing, after saying why, if any file is at fault. */
async function reviewFiles(paths: string[], flags: ApplyFlags): Promise<DryRunResult[] | undefined> {
  if (!flags.resource) throw new LxpodError('usage', 'name the objects to judge with --resource');
  const { set, others, findings } = await loadPolicies(paths);
  const { manifests, findings: unread } = await loadManifests(flags.resource);
  const reader = new TestFileReader();
  const context = await readContext(reader, flags.contextFile);
  const user = await readUser(reader, flags.userinfo);
  const [values] = await reader.documents<Values>(flags.valuesFile, VALUES);
  findings.push(...unread, ...reader.findings, ...manifests.flatMap(decodingFaults));
  process.stderr.write(renderDiagnostics(findings, { color: process.stderr.isTTY && process.stderr.hasColors() }));
  if (hasErrors(findings)) return undefined;
  if (manifests.length === 0) throw new LxpodError('invalid', `there is no object in ${flags.resource.join(', ')}`);

  const subjects = manifests.map(({ object }) => object);
  const resolver = createMockResolver({
    ...context,
    objects: [...context.objects, ...others, ...subjects],
    values: values?.value,
  });
  const soften = (result: PolicyResult): PolicyResult =>
    flags.auditWarn && result.status === 'fail' && result.action !== 'Enforce' ? { ...result, status: 'warn' } : result;
  return subjects
    .map((object) => dryRunCreate(set, object, { resolver, user }))
    .map((review) => ({ ...review, results: review.results.map(soften) }));
}

const CATALOG = new Catalog(ADDON_KINDS);

/** An unknown field is only dropped, as the API drops it for a lenient client. */
function decodingFaults(manifest: Manifest): Diagnostic[] {
  const resource = CATALOG.find(String(manifest.object['apiVersion']), String(manifest.object['kind']));
  if (!resource) return checkKind(manifest, CATALOG);
  return decode(manifest.object, resource).errors.map((fault) => ({
    ...toDiagnostic(manifest, fault),
    severity: fault.type === 'Unknown' ? 'warning' : 'error',
  }));
}

function effectsOf({ results }: DryRunResult): AnyObject[] {
  return results.flatMap(({ generated = [], target, patched }) => (target && patched ? [patched] : generated));
}

function linesOf({ object, results, faults }: DryRunResult): string[] {
  const line = (status: string, text: string): string => oneLine(`${status.padEnd(5)} ${objectName(object)}: ${text}`);
  return [
    ...results.map((each) => line(each.status, ruleName(each) + (each.status === 'pass' ? '' : `: ${each.message}`))),
    ...faults.map(({ field, message }) => line('error', `after the mutations, ${field}: ${message}`)),
  ];
}

function asJson(review: DryRunResult): unknown {
  const { allowed, isMutated, object, results, faults } = review;
  return {
    name: objectName(object),
    allowed,
    results: results.map(({ policy, rule, status, action, message }) => ({
      policy: policy.source.metadata?.name,
      rule,
      result: status,
      action,
      message,
    })),
    faults: faults.map(({ field, message }) => ({ field, message })),
    mutated: isMutated ? object : undefined,
    generated: effectsOf(review),
  };
}
