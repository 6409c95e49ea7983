import { expect, test } from 'vitest';
import { PROBE_BUCKETS, ProbeCounter } from '../../../../src/node/kubelet/prober/counters.ts';
import { MetricsPage } from '../../../../src/node/kubelet/server/metrics-page.ts';
import { parseMetrics } from '../../../support/metrics.ts';

test("a metric's samples stay together, and no label's value can add a line", () => {
  const table = [
    ['reads_total', 'Reads.', (it) => it.reads],
    ['limit', 'The limit.', (it) => it.limit],
  ];
  const page = new MetricsPage();
  page.add(table, { reads: 1, limit: 2 }, { pod: 'a', image: 'x"} 1\nup{a="\\' }, 1000);
  page.add(table, { reads: 3 });
  const labels = String.raw`{image="x\"} 1\nup{a=\"\\",pod="a"}`;
  expect(page.toString().split('\n')).toEqual([
    '# HELP reads_total Reads.',
    '# TYPE reads_total counter',
    `reads_total${labels} 1 1000`,
    'reads_total 3',
    '# HELP limit The limit.',
    '# TYPE limit gauge',
    `limit${labels} 2 1000`,
    '',
  ]);
});

test("a probe's durations become cumulative buckets", () => {
  const counter = new ProbeCounter('main', 'Liveness');
  for (const seconds of [0.005, 0.25, 60]) counter.count('successful', seconds);
  const page = new MetricsPage();
  page.addHistogram(
    'took',
    '',
    { bounds: PROBE_BUCKETS, buckets: counter.buckets, sum: counter.seconds, count: 3 },
    {},
  );
  const { sum } = parseMetrics(page.toString());
  expect(['0.005', '0.1', '0.25', '10', '+Inf'].map((le) => sum('took_bucket', { le }))).toEqual([1, 1, 2, 2, 3]);
  expect(sum('took_sum')).toBeCloseTo(60.255);
});
