// Runs `kyverno-test.yaml` files for `lxpod policy test`, the counterpart of `kyverno test`.
import { readdirSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { errorMessage, LxpodError } from '../../../base/errors.ts';
import type { Catalog } from '../../machinery/schema/catalog.ts';
import { type Diagnostic, emptyFileDiagnostic, hasErrors } from '../../manifest/diagnostic.ts';
import { checkExpectations, type TestCase } from './expectations.ts';
import { loadSuite, TestFileReader } from './load.ts';
import { TEST } from './schema.ts';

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

export async function runTest(file: string, catalog?: Catalog): Promise<SuiteResult> {
  const reader = new TestFileReader(dirname(file));
  const tests = await reader.documents(basename(file), TEST);
  const cases: SuiteResult['cases'][number][] = [];
  for (const { value, manifest } of tests) {
    const suite = await loadSuite(value, reader, catalog);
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

export const caseName = ({ policy, rule, resource }: TestCase): string =>
  `${policy}${rule && `/${rule}`} on ${resource}`;

const formatDiagnostic = ({ file, line, field, message }: Diagnostic): string =>
  `${file}:${line}: ${field && `${field}: `}${message}`;

export function renderJson(suites: readonly SuiteResult[]): string {
  const tests = suites.map(({ file, name, cases, errors }) => ({
    file,
    name,
    errors: errors.map(formatDiagnostic),
    results: cases.map(({ policy, rule, resource, expected, failure, line }) => ({
      policy,
      rule,
      resource,
      expected,
      passed: !failure,
      message: failure,
      line,
    })),
  }));
  return `${JSON.stringify({ ...countResults(suites), tests }, undefined, 2)}\n`;
}

/** Escapes an attribute value. Most control characters can't be written in XML, so they are replaced. */
const escape = (text: string): string =>
  text
    .replace(/[^\P{Cc}\t\n]|[\p{Cs}\ufffe\uffff]/gu, '\ufffd')
    .replace(/[<>&"\t\n]/g, (char) => `&#${char.charCodeAt(0)};`);

export function renderJunit(suites: readonly SuiteResult[]): string {
  const counts = (some: readonly SuiteResult[]): string => {
    const { passed, failed } = countResults(some);
    return `tests="${passed + failed}" failures="${failed}"`;
  };
  const lines = suites.flatMap((suite) => {
    const element = (name: string, failure: string | undefined): string => {
      const start = `    <testcase classname="${escape(suite.name)}" name="${escape(name)}"`;
      return failure ? `${start}><failure message="${escape(failure)}"/></testcase>` : `${start}/>`;
    };
    return [
      `  <testsuite name="${escape(suite.name)}" file="${escape(suite.file)}" ${counts([suite])}>`,
      ...suite.cases.map((each) => element(caseName(each), each.failure)),
      ...(suite.errors.length > 0 ? [element(suite.file, suite.errors.map(formatDiagnostic).join('\n'))] : []),
      '  </testsuite>',
    ];
  });
  return ['<?xml version="1.0" encoding="UTF-8"?>', `<testsuites ${counts(suites)}>`, ...lines, '</testsuites>\n'].join(
    '\n',
  );
}
