import { pluralize } from '../../../base/text.ts';
import { Catalog } from '../../../kube/machinery/schema/catalog.ts';
import {
  caseName,
  countResults,
  findTests,
  renderJson,
  renderJunit,
  runTest,
  type SuiteResult,
} from '../../../kube/policy/kyverno-test/run.ts';
import { ADDON_KINDS } from '../../cli/addon-kinds.ts';
import { printDiagnostics } from '../../cli/diagnostics.ts';
import { oneLine } from './output.ts';

export interface TestFlags {
  readonly output: 'text' | 'json' | 'junit';
}

export async function test(paths: string[], { output }: TestFlags): Promise<void> {
  const suites: SuiteResult[] = [];
  for (const file of new Set(paths.flatMap(findTests))) {
    const suite = await runTest(file, new Catalog(ADDON_KINDS));
    suites.push(suite);
    if (output === 'text') printFailures(suite);
  }
  const { passed, failed } = countResults(suites);
  if (failed > 0) process.exitCode = 1;
  if (output !== 'text') process.stdout.write(output === 'json' ? renderJson(suites) : renderJunit(suites));
  else process.stdout.write(`${passed} passed, ${failed} failed, in ${pluralize(suites.length, 'test file')}\n`);
}

function printFailures({ file, cases, errors }: SuiteResult): void {
  printDiagnostics(errors, process.stdout);
  for (const each of cases.filter(({ failure }) => failure))
    process.stdout.write(oneLine(`${file}:${each.line}: ${caseName(each)}: ${each.failure}`));
}
