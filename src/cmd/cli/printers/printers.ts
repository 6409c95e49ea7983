// The printers that `-o` selects, like those of kubectl's cli-runtime. table.ts prints the default format.
import { readFile } from 'node:fs/promises';
import { LxpodError } from '../../../base/errors.ts';
import { sortKeys, stringifyJson } from '../../../base/json.ts';
import { escapeControlCharacters } from '../../../base/text.ts';
import { evaluate, parsePath, parseTemplate, renderTemplate, textOf } from '../../../client/jsonpath.ts';
import { qualifiedKind } from '../../../kube/types/group-version.ts';
import { type KubeObject, withoutManagedFields } from '../../../kube/types/meta.ts';
import { DRY_RUN_SUFFIX, type DryRunStrategy } from '../flags.ts';
import { printLine } from '../messages.ts';
import { TabWriter } from './tab-writer.ts';

/** Formats one object, or several as a List. A watch calls it again for each change. */
export type Printer = (objects: KubeObject | KubeObject[]) => string;

const FORMATS = 'json, yaml, name, jsonpath=, jsonpath-as-json=, jsonpath-file=, custom-columns=, custom-columns-file=';

interface PrinterOptions {
  readonly headers?: boolean;
  readonly showManagedFields?: boolean;
}

/** The printer for a value of `-o`, such as `yaml` or `jsonpath={.metadata.name}`. */
export async function getPrinter(output: string, options: PrinterOptions = {}): Promise<Printer> {
  const [, name, argument = ''] = /^([^=]*)(?:=(.*))?$/s.exec(output) ?? [];
  const { headers = true } = options;
  const requireArgument = (): string => {
    if (argument) return argument;
    throw new LxpodError('usage', `-o ${name} needs a value, as in -o ${name}=VALUE`);
  };
  const omittingManagedFields = (print: Printer): Printer =>
    options.showManagedFields
      ? print
      : (objects) => print(Array.isArray(objects) ? objects.map(omitManagedFields) : omitManagedFields(objects));
  switch (name) {
    case 'json':
      return omittingManagedFields((objects) => toJson(asDocument(objects)));
    case 'yaml':
      return omittingManagedFields(await yamlPrinter());
    case 'name':
      return printNames;
    case 'jsonpath':
      return jsonPathPrinter(requireArgument());
    case 'jsonpath-file':
      return jsonPathPrinter(await readFile(requireArgument(), 'utf8'));
    case 'jsonpath-as-json': {
      const template = parseTemplate(requireArgument());
      return (objects) => template.map(({ expression }) => toJson(evaluate(expression, asDocument(objects)))).join('');
    }
    case 'custom-columns':
      return customColumnsPrinter(parseColumnsSpec(requireArgument()), headers);
    case 'custom-columns-file':
      return customColumnsPrinter(parseColumnsFile(argument, await readFile(requireArgument(), 'utf8')), headers);
    default:
      throw new LxpodError('usage', `there is no output format "${name}"`, { hint: `The formats are: ${FORMATS}` });
  }
}

export interface ResultFlags {
  readonly output?: string;
  readonly dryRun?: DryRunStrategy;
}

/** Prints what a command has done to an object: `pod/web labeled`, or with `-o` the object itself. */
export async function getResultPrinter(flags: ResultFlags): Promise<(object: KubeObject, operation: string) => void> {
  const print = flags.output ? await getPrinter(flags.output) : undefined;
  return (object, operation) => {
    if (print) process.stdout.write(print(object));
    else printLine(`${qualifiedName(object)} ${operation}${DRY_RUN_SUFFIX[flags.dryRun ?? 'none']}`);
  };
}

function printNames(objects: KubeObject | KubeObject[]): string {
  const lines = [objects].flat().map((object) => `${qualifiedName(object)}\n`);
  return escapeControlCharacters(lines.join(''));
}

/** Such as `pod/web` or `deployment.apps/web`. */
export function qualifiedName({ apiVersion = '', kind = '', metadata }: KubeObject): string {
  return `${qualifiedKind({ apiVersion, kind })}/${metadata?.name}`;
}

/** `document` is an object, or a watch event that holds one. */
function omitManagedFields(document: KubeObject & { object?: KubeObject }): KubeObject & { object?: KubeObject } {
  const { kind, object } = document;
  return object && !kind ? { ...document, object: withoutManagedFields(object) } : withoutManagedFields(document);
}

function asDocument(objects: KubeObject | KubeObject[]): unknown {
  if (!Array.isArray(objects)) return objects;
  return { apiVersion: 'v1', items: objects, kind: 'List', metadata: { resourceVersion: '' } };
}

/** JSON.stringify doesn't escape DEL and the C1 control characters, but some terminals interpret them. */
function toJson(value: unknown): string {
  const text = stringifyJson(sortKeys(value), undefined, 4);
  return `${text.replace(/[\x7f-\x9f]/g, (char) => `\\u00${char.charCodeAt(0).toString(16)}`)}\n`;
}

async function yamlPrinter(): Promise<Printer> {
  const { formatYaml } = await import('../../../kube/manifest/format-yaml.ts');
  let documents = 0;
  return (objects) => `${documents++ > 0 ? '---\n' : ''}${formatYaml(sortKeys(asDocument(objects)))}`;
}

/** Control characters are escaped only for a terminal. A script gets the values unchanged. */
function jsonPathPrinter(text: string): Printer {
  const template = parseTemplate(text);
  const escape = process.stdout.isTTY ? escapeControlCharacters : String;
  return (objects) => escape(renderTemplate(template, asDocument(objects)));
}

function parseColumnsSpec(text: string): [header: string, path: string][] {
  return text.split(',').map((column) => {
    const [, header, path] = /^([^:]*):(.+)$/s.exec(column) ?? [];
    if (header !== undefined && path) return [header, path];
    throw new LxpodError('usage', `unexpected custom-columns spec: ${column}, expected <header>:<json-path-expr>`);
  });
}

function parseColumnsFile(file: string, text: string): [header: string, path: string][] {
  const [headers = [], paths = [], ...rest] = text
    .split('\n')
    .flatMap((line) => (line.trim() ? [line.trim().split(/\s+/)] : []));
  if (headers.length === 0 || headers.length !== paths.length || rest.length > 0) {
    throw new LxpodError('invalid', `${file} must hold one line of headers, and one line with as many paths`);
  }
  return headers.map((header, at) => [header, paths[at] ?? '']);
}

function customColumnsPrinter(specs: [header: string, path: string][], withHeaders: boolean): Printer {
  const paths = specs.map(([, path]) => parsePath(path));
  const columns = new TabWriter();
  const headers = withHeaders ? [specs.map(([header]) => header)] : [];
  const cell = (values: unknown[]): string => (values.length > 0 ? values.map(textOf).join(',') : '<none>');
  return (objects) => {
    const rows = [objects].flat().map((object) => paths.map((path) => cell(evaluate(path, object))));
    return columns.format([...headers.splice(0), ...rows]);
  };
}
