import { LxpodError } from '../../../base/errors.ts';
import { stringifyJson } from '../../../base/json.ts';
import { decode } from '../../../kube/machinery/decode/decode.ts';
import { Catalog } from '../../../kube/machinery/schema/catalog.ts';
import type { Resource } from '../../../kube/machinery/schema/schema.ts';
import { toDiagnostic } from '../../../kube/manifest/check.ts';
import { type Diagnostic, hasErrors } from '../../../kube/manifest/diagnostic.ts';
import type { Manifest } from '../../../kube/manifest/read.ts';
import {
  getWrittenObjects,
  isFailure,
  objectName,
  type PolicyResult,
  ruleName,
} from '../../../kube/policy/engine/engine.ts';
import type { AnyObject } from '../../../kube/policy/engine/types.ts';
import { createMockResolver, readContext, readUser, TestFileReader } from '../../../kube/policy/kyverno-test/load.ts';
import { VALUES } from '../../../kube/policy/kyverno-test/schema.ts';
import { checkKind, loadManifests, loadPolicies } from '../../../kube/policy/loader/load.ts';
import { dryRunCreate, type DryRunResult } from '../../../kube/policy/offline/dry-run.ts';
import { summarize, toPolicyReport } from '../../../kube/policy/offline/policy-report.ts';
import { addCrds } from '../../../kube/validation/create.ts';
import { ADDON_KINDS } from '../../cli/addon-kinds.ts';
import { printDiagnostics } from '../../cli/diagnostics.ts';
import { getPrinter } from '../../cli/printers/printers.ts';
import { oneLine } from './output.ts';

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
  const dryRuns = await evaluateFiles(paths, flags);
  if (!dryRuns || dryRuns.some(({ results, errors }) => results.some(isFailure) || errors.length > 0))
    process.exitCode = 1;
  if (!dryRuns) return;

  const yaml = await getPrinter('yaml');
  const json = (value: unknown): string => `${stringifyJson(value, undefined, 2)}\n`;
  if (flags.policyReport) {
    process.stdout.write((flags.output === 'json' ? json : yaml)(toPolicyReport(dryRuns, Date.now())));
  } else if (flags.output === 'json') {
    process.stdout.write(json({ summary: summarize(dryRuns), objects: dryRuns.map(toJson) }));
  } else {
    // With `-o yaml`, stdout has only manifests, so that it can be applied. Text output omits unchanged objects.
    const isText = flags.output === 'text';
    const counts = Object.entries(summarize(dryRuns)).map(([status, count]) => `${status}: ${count}`);
    const lines = [...dryRuns.flatMap(toLines), counts.join(', ')];
    (isText ? process.stdout : process.stderr).write(lines.map(oneLine).join(''));
    const objects = dryRuns.flatMap(({ isMutated, object, results }) => [
      ...(isMutated || !isText ? [object] : []),
      ...results.flatMap(getWrittenObjects),
    ]);
    if (isText && objects.length > 0) process.stdout.write('---\n');
    process.stdout.write(objects.map((object) => yaml(object)).join(''));
  }
}

/** Runs the policies on the resources. If any file has an error, prints it and returns `undefined`. */
async function evaluateFiles(paths: string[], flags: ApplyFlags): Promise<DryRunResult[] | undefined> {
  if (!flags.resource) throw new LxpodError('usage', 'name the objects to evaluate with --resource');
  const { set, others, diagnostics } = await loadPolicies(paths, new Catalog(ADDON_KINDS));
  const { manifests, diagnostics: unreadable } = await loadManifests(flags.resource);
  const reader = new TestFileReader();
  const context = await readContext(reader, flags.contextFile);
  const user = await readUser(reader, flags.userinfo);
  const [values] = await reader.documents(flags.valuesFile, VALUES);

  const lookups = [...context.objects, ...others];
  const catalog = addCrds(new Catalog(ADDON_KINDS), [...lookups, ...manifests.map(({ object }) => object)]);
  const resources = manifests.map((manifest) => decodeManifest(manifest, catalog));
  diagnostics.push(...unreadable, ...reader.diagnostics, ...resources.flatMap((each) => each.diagnostics));
  printDiagnostics(diagnostics);
  if (hasErrors(diagnostics)) return undefined;
  if (manifests.length === 0) throw new LxpodError('invalid', `there is no object in ${flags.resource.join(', ')}`);

  const objects = [...lookups, ...resources.map(({ object }) => object)];
  const resolver = createMockResolver({ ...context, objects, values: values?.value });
  const downgrade = (result: PolicyResult): PolicyResult =>
    flags.auditWarn && result.status === 'fail' && result.action !== 'Enforce' ? { ...result, status: 'warn' } : result;
  return resources
    .map(({ object, resource }) => dryRunCreate(set, object, { resolver, user, resource }))
    .map((dryRun) => ({ ...dryRun, results: dryRun.results.map(downgrade) }));
}

/** An unknown field is dropped with a warning, as the API does unless a client asks for strict validation. */
function decodeManifest(
  manifest: Manifest,
  catalog: Catalog,
): { object: AnyObject; resource?: Resource; diagnostics: Diagnostic[] } {
  const resource = catalog.find(String(manifest.object['apiVersion']), String(manifest.object['kind']));
  if (!resource) return { object: manifest.object, diagnostics: checkKind(manifest, catalog) };
  const { object, errors } = decode<AnyObject>(manifest.object, resource);
  const diagnostics = errors.map((error): Diagnostic => ({
    ...toDiagnostic(manifest, error),
    severity: error.type === 'Unknown' ? 'warning' : 'error',
  }));
  return { object, resource, diagnostics };
}

function toLines({ object, results, errors }: DryRunResult): string[] {
  const line = (status: string, text: string): string => `${status.padEnd(5)} ${objectName(object)}: ${text}`;
  return [
    ...results.map((each) => line(each.status, ruleName(each) + (each.status === 'pass' ? '' : `: ${each.message}`))),
    ...errors.map(({ field, message }) => line('error', `after the mutations, ${field}: ${message}`)),
  ];
}

function toJson({ allowed, isMutated, object, results, errors }: DryRunResult): unknown {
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
    faults: errors.map(({ field, message }) => ({ field, message })),
    mutated: isMutated ? object : undefined,
    generated: results.flatMap(getWrittenObjects),
  };
}
