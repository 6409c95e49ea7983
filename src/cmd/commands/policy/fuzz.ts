import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { errorMessage, LxpodError } from '../../../base/errors.ts';
import { stringifyJson } from '../../../base/json.ts';
import { pluralize } from '../../../base/text.ts';
import { Catalog } from '../../../kube/machinery/schema/catalog.ts';
import { type Diagnostic, emptyFileDiagnostic, hasErrors } from '../../../kube/manifest/diagnostic.ts';
import { loadInputs } from '../../../kube/manifest/load.ts';
import type { Policy } from '../../../kube/policy/engine/types.ts';
import { type Finding, RESOURCE_FILE, toKyvernoTest } from '../../../kube/policy/fuzz/findings.ts';
import { fuzz as search } from '../../../kube/policy/fuzz/fuzz.ts';
import { parseDictionary } from '../../../kube/policy/fuzz/known-values.ts';
import { loadManifests, loadPolicies } from '../../../kube/policy/loader/load.ts';
import type { Level } from '../../../kube/policy/pod-security/standard.ts';
import { ADDON_KINDS } from '../../cli/addon-kinds.ts';
import { printDiagnostics } from '../../cli/diagnostics.ts';
import { getPrinter } from '../../cli/printers/printers.ts';
import { oneLine } from './output.ts';

export interface FuzzFlags {
  readonly against?: Level;
  readonly dict?: string[];
  readonly sample?: string[];
  readonly seed: number;
  readonly runs: number;
  readonly save?: string;
  readonly output: 'text' | 'json';
}

export async function fuzz(paths: string[], flags: FuzzFlags): Promise<void> {
  const { seed, runs, save } = flags;
  if (save && paths.includes('-'))
    throw new LxpodError('usage', "a saved test names its policies' files, so they can't come from standard input");
  const { set, others, diagnostics } = await loadPolicies(paths, new Catalog(ADDON_KINDS));
  const samples = await loadManifests(flags.sample ?? []);
  diagnostics.push(...samples.diagnostics);
  if (flags.sample && samples.manifests.length === 0 && !hasErrors(samples.diagnostics))
    diagnostics.push(emptyFileDiagnostic(flags.sample.join(', '), 'there is no sample in it'));
  const dictionary = flags.dict && (await readDictionaries(flags.dict, diagnostics));
  printDiagnostics(diagnostics);
  const [first] = set.policies;
  if (hasErrors(diagnostics) || !first) {
    process.exitCode = 1;
    return;
  }
  if (save) prepareDirectory(save);

  const against = flags.against && { level: flags.against, version: 'latest' };
  const objects = samples.manifests.map(({ object }) => object);
  const result = search(set, { addonKinds: ADDON_KINDS, seed, runs, against, dictionary, others, samples: objects });
  const { findings, notes } = result;
  if (findings.length > 0) process.exitCode = 1;
  if (flags.output === 'json')
    console.log(stringifyJson({ findings: findings.map(asJson), notes, seed, runs: result.runs }, undefined, 2));
  else {
    for (const { type, message, object } of findings)
      process.stdout.write(`---\n${oneLine(`# ${type}: ${message}`)}${await asYaml(object)}`);
    for (const note of notes) process.stderr.write(oneLine(`note: ${note}`));
    process.stderr.write(`${pluralize(findings.length, 'finding')} in ${result.runs} objects, with --seed ${seed}\n`);
  }
  if (save) await saveTests(findings, { directory: save, paths, fallback: first });
}

const asYaml = async (object: object): Promise<string> => (await getPrinter('yaml'))(object);

function asJson({ type, message, object, refused, culprit }: Finding): unknown {
  const { policy, rule } = culprit ?? {};
  return { type, message, object, refused, policy: policy?.source.metadata?.name, rule: rule || undefined };
}

async function readDictionaries(paths: string[], diagnostics: Diagnostic[]): Promise<string[]> {
  const { inputs, diagnostics: unreadable } = await loadInputs(paths);
  diagnostics.push(...unreadable);
  return inputs.flatMap(({ file, text }) => {
    const { tokens, badLines } = parseDictionary(text);
    const [line] = badLines;
    const hint = 'Write each entry as "token" or name="token".';
    const where = { file, line: line ?? 1, column: 1, rule: 'Syntax', field: '', hint };
    const more = badLines.length > 1 ? `, and so are ${badLines.length - 1} more` : '';
    if (tokens.length === 0)
      diagnostics.push({ ...where, severity: 'error', message: 'the dictionary has no entries' });
    else if (line)
      diagnostics.push({ ...where, severity: 'warning', message: `this line is not an entry and is left out${more}` });
    return tokens;
  });
}

/** Runs before the search, so that a bad path loses no findings and no earlier test is overwritten. */
function prepareDirectory(directory: string): void {
  try {
    mkdirSync(directory, { recursive: true });
  } catch (cause) {
    throw new LxpodError('failed', `can't make the directory ${directory}: ${errorMessage(cause)}`, { cause });
  }
  if (readdirSync(directory).length > 0)
    throw new LxpodError('exists', `${directory} is not empty`, { hint: 'Name a new directory with --save.' });
}

async function saveTests(
  findings: Finding[],
  { directory, paths, fallback }: { directory: string; paths: string[]; fallback: Policy },
): Promise<void> {
  for (const [index, finding] of findings.entries()) {
    const target = join(directory, `${index + 1}-${finding.type}`);
    const policyPaths = paths.map((path) => relative(target, path));
    const test = toKyvernoTest(finding, policyPaths, fallback);
    mkdirSync(target);
    writeFileSync(join(target, RESOURCE_FILE), await asYaml(finding.object));
    writeFileSync(join(target, 'kyverno-test.yaml'), oneLine(`# ${finding.message}`) + (await asYaml(test)));
  }
}
