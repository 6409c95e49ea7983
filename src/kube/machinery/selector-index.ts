import type { Labels } from '../types/meta.ts';
import { type LabelRequirement, matchesLabels } from './selector.ts';

interface Selecting {
  readonly requirements: readonly LabelRequirement[];
}

/** The term of the selectors that require no label, and so must be tried on every Pod. */
const ANY = '';

/** Finds the selectors that match a set of labels without trying them all. Each is filed under its rarest requirement. */
export class SelectorIndex<T extends Selecting> {
  readonly #byTerm = new Map<string, T[]>();

  constructor(items: readonly T[]) {
    const counts = new Map<string, number>();
    for (const term of items.flatMap(({ requirements }) => requirements.flatMap(termsOf)))
      counts.set(term, (counts.get(term) ?? 0) + 1);
    const cost = (terms: string[]): number => terms.reduce((sum, term) => sum + (counts.get(term) ?? 0), 0);
    for (const item of items) {
      const choices = item.requirements.map(termsOf).filter((terms) => terms.length > 0);
      const [rarest = [ANY]] = choices.sort((a, b) => cost(a) - cost(b));
      for (const term of rarest) {
        const filed = this.#byTerm.get(term) ?? [];
        filed.push(item);
        this.#byTerm.set(term, filed);
      }
    }
  }

  *matching(labels: Labels = {}): Generator<T> {
    for (const term of [ANY, ...Object.entries(labels).flatMap(([key, value]) => [key, `${key}=${value}`])]) {
      for (const item of this.#byTerm.get(term) ?? []) if (matchesLabels(item.requirements, labels)) yield item;
    }
  }
}

/** Labels that meet the requirement have one of these terms, each `KEY` or `KEY=VALUE`. A negation has none. */
function termsOf({ key, operator, values }: LabelRequirement): string[] {
  if (operator === 'Exists') return [key];
  return operator === 'In' ? [...new Set(values)].map((value) => `${key}=${value}`) : [];
}
