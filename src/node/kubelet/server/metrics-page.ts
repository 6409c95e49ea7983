// Writes Prometheus' text format. prom-client can't give a sample its own timestamp, which metrics-server requires.
import type { Labels } from '../../../kube/types/meta.ts';
import type { MetricTable } from '../../pod/container-metrics.ts';

export interface Histogram {
  /** The upper bound of each bucket. */
  readonly bounds: readonly number[];
  /** How many observations were at most each bound. */
  readonly buckets: readonly number[];
  readonly sum: number;
  readonly count: number;
}

export class MetricsPage {
  /** Each metric's lines. The format wants them together. */
  readonly #families = new Map<string, string[]>();

  /** Adds a sample of each metric in the table. `time` is in milliseconds since the epoch. */
  add<T>(table: MetricTable<T>, source: T, labels: Labels = {}, time?: number): void {
    const [formatted, suffix] = [formatLabels(labels), time === undefined ? '' : ` ${time}`];
    for (const [name, help, read] of table) {
      const value = read(source);
      const type = name.endsWith('_total') ? 'counter' : 'gauge';
      if (value !== undefined) this.#linesOf(name, help, type).push(`${name}${formatted} ${value}${suffix}\n`);
    }
  }

  addOne(name: string, help: string, value: number, labels?: Labels, time?: number): void {
    this.add([[name, help, () => value]], undefined, labels, time);
  }

  addHistogram(name: string, help: string, { bounds, buckets, sum, count }: Histogram, labels: Labels): void {
    const bucket = (le: string, value = 0): string => `${name}_bucket${formatLabels({ ...labels, le })} ${value}\n`;
    this.#linesOf(name, help, 'histogram').push(
      ...bounds.map((bound, index) => bucket(String(bound), buckets[index])),
      bucket('+Inf', count),
      `${name}_sum${formatLabels(labels)} ${sum}\n${name}_count${formatLabels(labels)} ${count}\n`,
    );
  }

  toString(): string {
    return [...this.#families.values()].map((lines) => lines.join('')).join('');
  }

  #linesOf(name: string, help: string, type: string): string[] {
    const lines = this.#families.get(name) ?? [`# HELP ${name} ${help}\n# TYPE ${name} ${type}\n`];
    this.#families.set(name, lines);
    return lines;
  }
}

/** Sorts the labels, as Go's client does, so that a pattern written for a real kubelet's page matches. */
function formatLabels(labels: Labels): string {
  const escape = (value = ''): string => value.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n');
  const names = Object.keys(labels).sort();
  return names.length > 0 ? `{${names.map((name) => `${name}="${escape(labels[name])}"`).join(',')}}` : '';
}
