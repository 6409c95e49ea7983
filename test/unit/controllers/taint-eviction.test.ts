import { expect, test } from 'vitest';
import { evictionTime } from '../../../src/controllers/tainteviction/controller.ts';
import { timestamp } from '../../../src/kube/types/meta.ts';

const taint = (key, second) => ({ key, effect: 'NoExecute', timeAdded: timestamp(1000 * second) });
const tolerate = (key, tolerationSeconds) => ({ key, operator: 'Exists', effect: 'NoExecute', tolerationSeconds });

// The Pod was bound at second 50. Each deadline has one more second, for the rounding of timestamps.
test.each([
  ['no taint', [], [], Infinity],
  ['no toleration', [taint('a', 100)], [tolerate('b')], -Infinity],
  ['a toleration for ever', [taint('a', 100)], [tolerate('a')], Infinity],
  ['a toleration for no time', [taint('a', 100)], [tolerate('a', 0)], -Infinity],
  ['a later taint', [taint('a', 100)], [tolerate('a', 30)], 131],
  ['an earlier taint', [taint('a', 10)], [tolerate('a', 30)], 81],
  ['two taints', [taint('a', 100), taint('b', 110)], [tolerate('a', 30), tolerate('b', 5)], 116],
  ['two tolerations', [taint('a', 100)], [tolerate('a', 30), tolerate(undefined)], 131],
])('the time of eviction with %s', (_, taints, tolerations, second) => {
  const conditions = [{ type: 'PodScheduled', status: 'True', lastTransitionTime: timestamp(50_000) }];
  expect(evictionTime({ spec: { tolerations }, status: { conditions } }, taints, Date.parse)).toBe(1000 * second);
});
