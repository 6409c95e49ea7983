import type { Diagnostic } from '../../manifest/diagnostic.ts';
import type { TestCase } from './expectations.ts';
import { countResults, type SuiteResult } from './run.ts';

export const caseName = ({ policy, rule, resource }: TestCase): string =>
  `${policy}${rule && `/${rule}`} on ${resource}`;

const describe = ({ file, line, field, message }: Diagnostic): string =>
  `${file}:${line}: ${field && `${field}: `}${message}`;

export function renderJson(suites: readonly SuiteResult[]): string {
  const tests = suites.map(({ file, name, cases, errors }) => ({
    file,
    name,
    errors: errors.map(describe),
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
      ...(suite.errors.length > 0 ? [element(suite.file, suite.errors.map(describe).join('\n'))] : []),
      '  </testsuite>',
    ];
  });
  return ['<?xml version="1.0" encoding="UTF-8"?>', `<testsuites ${counts(suites)}>`, ...lines, '</testsuites>\n'].join(
    '\n',
  );
}
