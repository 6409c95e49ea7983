// Label selectors and field selectors. The upstream counterparts are apimachinery's `labels` and `fields`.
import { LxpodError } from '../../base/errors.ts';
import { formatValue, fromDecimal, getOwn } from '../../base/json.ts';
import type { KubeObject, Labels, LabelSelector } from '../types/meta.ts';
import { labelValue, qualifiedName } from './formats.ts';

/** The operators are `In`, `NotIn`, `Exists`, `DoesNotExist`, `Gt` and `Lt`. */
export interface LabelRequirement {
  key: string;
  operator: string;
  values?: string[];
}

/** One term of a field selector, such as `status.phase!=Running`. */
interface FieldRequirement {
  field: string;
  equal: boolean;
  value: string;
}

const WORD = '[^\\s!=<>(),]';
const TERM = new RegExp(
  `\\s*(?:!\\s*(${WORD}+)|(${WORD}+)(?:\\s*(==?|!=|<|>)\\s*(${WORD}*)|\\s+(in|notin)\\s*\\(([^()]*)\\))?)\\s*(?:,(?=.)|$)`,
  'ys',
);
const OPERATORS: Labels = { '=': 'In', '==': 'In', in: 'In', '!=': 'NotIn', notin: 'NotIn', '>': 'Gt', '<': 'Lt' };
const isInteger = (text: string | undefined): boolean => /^[+-]?\d+$/.test(text ?? '');

/** Parses the syntax of `-l`, such as `app=web,tier in (a,b),!canary`. An empty selector matches everything. */
export function parseLabelSelector(selector: string): LabelRequirement[] {
  const parseError = (cause: string): LxpodError =>
    new LxpodError('invalid', `unable to parse the label selector ${formatValue(selector)}: ${cause}`, {
      hint: 'Write it like this: app=web,tier in (front,back),!canary',
    });
  const text = selector.trim().replace(/\s+/g, ' ');
  const requirements: LabelRequirement[] = [];
  for (let offset = 0; offset < text.length; offset = TERM.lastIndex) {
    TERM.lastIndex = offset;
    const match = TERM.exec(text);
    if (!match) throw parseError(`no requirement at ${formatValue(text.slice(offset))}`);
    const [, absent, key = absent ?? '', symbol, value, word, set] = match;
    const operator = OPERATORS[symbol ?? word ?? ''] ?? (absent ? 'DoesNotExist' : 'Exists');
    const values = value === undefined ? (set?.split(',').map((each) => each.trim()) ?? []) : [value];
    const problem = qualifiedName(key) ?? values.map(labelValue).find(Boolean);
    if (problem) throw parseError(problem);
    if ((operator === 'Gt' || operator === 'Lt') && !isInteger(value)) throw parseError(`${symbol} needs an integer`);
    requirements.push({ key, operator, values });
  }
  return requirements;
}

/** Converts a manifest's selector. For a plain map, such as a Service's selector, pass `{ matchLabels }`. */
export function toRequirements({ matchLabels = {}, matchExpressions = [] }: LabelSelector): LabelRequirement[] {
  const equalities = Object.entries(matchLabels).map(([key, value]) => ({ key, operator: 'In', values: [value] }));
  return [...equalities, ...matchExpressions];
}

/**
 * The inverse of `parseLabelSelector`. The terms are sorted by key, as kubectl prints them. Those in `sets` keep their
 * `in` or `notin` even with one value.
 */
export function formatLabelSelector(
  requirements: readonly LabelRequirement[],
  sets: readonly LabelRequirement[] = [],
): string {
  const term = (requirement: LabelRequirement): string => {
    const { key, operator, values = [] } = requirement;
    if (operator === 'Exists') return key;
    if (operator === 'DoesNotExist') return `!${key}`;
    if (operator === 'Gt' || operator === 'Lt') return `${key}${operator === 'Gt' ? '>' : '<'}${values[0]}`;
    if (values.length === 1 && !sets.includes(requirement))
      return `${key}${operator === 'In' ? '=' : '!='}${values[0]}`;
    return `${key} ${operator.toLowerCase()} (${values.toSorted().join(',')})`;
  };
  return requirements
    .toSorted((a, b) => Number(a.key > b.key) - Number(a.key < b.key))
    .map(term)
    .join(',');
}

/** A manifest's selector as kubectl shows it. */
export function displaySelector(selector: LabelSelector = {}): string {
  return formatLabelSelector(toRequirements(selector), selector.matchExpressions) || '<none>';
}

export function matchesLabels(requirements: readonly LabelRequirement[], labels: Labels | undefined): boolean {
  return requirements.every(({ key, operator, values = [] }) => {
    const value = getOwn(labels, key);
    if (value === undefined) return operator === 'NotIn' || operator === 'DoesNotExist';
    if (operator === 'In' || operator === 'NotIn') return values.includes(value) === (operator === 'In');
    if (operator === 'Gt') return isInteger(value) && fromDecimal(value) > fromDecimal(values[0] ?? 'NaN');
    if (operator === 'Lt') return isInteger(value) && fromDecimal(value) < fromDecimal(values[0] ?? 'NaN');
    return operator === 'Exists';
  });
}

/** Parses the syntax of `--field-selector`. In a value, a backslash escapes `\`, `,` and `=`. */
export function parseFieldSelector(selector: string): FieldRequirement[] {
  return (selector.match(/(?:\\.?|[^\\,])+/gs) ?? []).map((term) => {
    const match = /^([^=]*?)(!=|==?)((?:\\[\\,=]|[^\\=])*)$/s.exec(term);
    if (!match) {
      const message = `unable to parse the field selector ${formatValue(selector)} at ${formatValue(term)}`;
      throw new LxpodError('invalid', message, { hint: 'Write it like this: metadata.name=web,status.phase!=Running' });
    }
    const [, field = '', operator, value = ''] = match;
    return { field, equal: operator !== '!=', value: value.replace(/\\(.)/g, '$1') };
  });
}

/** `getValue` returns a field's value as a string. An unset field counts as empty. */
export function matchesFields(
  requirements: readonly FieldRequirement[],
  getValue: (field: string) => string | undefined,
): boolean {
  return requirements.every(({ field, equal, value }) => ((getValue(field) ?? '') === value) === equal);
}

/** Returns the Pod selector of a workload or a Service. In the core group, selectors are plain maps. */
export function getPodSelector({ apiVersion, spec }: KubeObject & { spec?: object }): LabelRequirement[] {
  const { selector = {} } = (spec ?? {}) as { selector?: Record<string, string> };
  return toRequirements(apiVersion === 'v1' ? { matchLabels: selector } : selector);
}
