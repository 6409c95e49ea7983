// Runs `kyverno-test.yaml` files for `lxpod policy test`, the counterpart of `kyverno test`.
import { readdirSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { LxpodError, errorMessage } from '../../../base/errors.ts';
import { emptyFileDiagnostic, type Diagnostic, hasErrors } from '../../manifest/diagnostic.ts';
import { type TestCase, checkExpectations } from './expectations.ts';
import { loadSuite } from './load.ts';
import { TestFileReader } from './reader.ts';
import { TEST, type TestFile } from './schema.ts';

export interface SuiteResult {
  readonly file: string;
  readonly name: string;
  /** A failed case has the line number of its expected result. */
  readonly cases: readonly (TestCase & { line?: number })[];
  /** Errors that kept the test from running. The test then has no cases, and counts as one failure. */
  readonly errors: readonly Diagnostic[];
}

const TEST_FILE = /^kyverno-test\.ya?ml$/;

/**
 * Finds the test files below a directory, including hidden directories. Symlinks to directories are not followed,
 * because they may loop.
 */
export function findTests(path: string): string[] {
  const below = (directory: string): string[] =>
    readdirSync(directory, { withFileTypes: true }).flatMap((entry) => {
      if (!entry.isDirectory()) return TEST_FILE.test(entry.name) ? [join(directory, entry.name)] : [];
      return entry.name === '.git' || entry.name === 'node_modules' ? [] : below(join(directory, entry.name));
    });
  let found: string[];
  try {
    found = statSync(path).isDirectory() ? below(path).sort() : [path];
  } catch (cause) {
    throw new LxpodError('not-found', `can't read ${path}: ${errorMessage(cause)}`, { cause });
  }
  if (found.length === 0) throw new LxpodError('not-found', `there is no kyverno-test.yaml below ${path}`);
  return found;
}

export async function runTest(file: string): Promise<SuiteResult> {
  const reader = new TestFileReader(dirname(file));
  const tests = await reader.documents<TestFile>(basename(file), TEST);
  const cases: SuiteResult['cases'][number][] = [];
  for (const { value, manifest } of tests) {
    const suite = await loadSuite(value, reader);
    if (hasErrors(reader.diagnostics)) break;
    const lineOf = ({ index }: TestCase): number => manifest.locate(['results', index]).line;
    cases.push(...checkExpectations(suite).map((each) => (each.failure ? { ...each, line: lineOf(each) } : each)));
  }
  const errors = reader.diagnostics.filter(({ severity }) => severity === 'error');
  if (tests.length === 0 && errors.length === 0) errors.push(emptyFileDiagnostic(file, 'there is no test in it'));
  const name = tests[0]?.value.metadata?.name ?? tests[0]?.value.name ?? file;
  return { file, name, cases: errors.length > 0 ? [] : cases, errors };
}

export function countResults(suites: readonly SuiteResult[]): { passed: number; failed: number } {
  const cases = suites.flatMap((suite) => suite.cases);
  const passed = cases.filter(({ failure }) => !failure).length;
  return { passed, failed: cases.length - passed + suites.filter(({ errors }) => errors.length > 0).length };
}
