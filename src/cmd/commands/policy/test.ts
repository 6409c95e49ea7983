import { renderDiagnostics } from '../../../kube/manifest/report.ts';
import { caseName, renderJson, renderJunit } from '../../../kube/policy/kyverno-test/report.ts';
import { countResults, findTests, runTest, type SuiteResult } from '../../../kube/policy/kyverno-test/run.ts';
import { oneLine } from './text.ts';

export interface TestFlags {
  readonly output: 'text' | 'json' | 'junit';
}

export async function test(paths: string[], { output }: TestFlags): Promise<void> {
  const suites: SuiteResult[] = [];
  for (const file of new Set(paths.flatMap(findTests))) {
    const suite = await runTest(file);
    suites.push(suite);
    if (output === 'text') process.stdout.write(renderFailures(suite));
  }
  const { passed, failed } = countResults(suites);
  if (failed > 0) process.exitCode = 1;
  if (output !== 'text') process.stdout.write(output === 'json' ? renderJson(suites) : renderJunit(suites));
  else
    process.stdout.write(
      `${passed} passed, ${failed} failed, in ${suites.length} test file${suites.length === 1 ? '' : 's'}\n`,
    );
}

function renderFailures({ file, cases, errors }: SuiteResult): string {
  const failures = cases
    .filter(({ failure }) => failure)
    .map((each) => oneLine(`${file}:${each.line}: ${caseName(each)}: ${each.failure}`));
  return renderDiagnostics(errors, { color: process.stdout.isTTY && process.stdout.hasColors() }) + failures.join('');
}
