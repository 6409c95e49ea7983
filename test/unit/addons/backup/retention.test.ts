import { expect, test } from 'vitest';
import { nextBackupName, parseBackupName, parseOwnName } from '../../../../src/addons/backup/schedule/names.ts';
import { findExpired, parseMaxAge } from '../../../../src/addons/backup/schedule/retention.ts';
import { dnsLabel } from '../../../../src/kube/machinery/formats.ts';
import { randomFor } from '../../../support/random.ts';

const DAY = 86_400_000;
const START = Date.parse('2027-01-01T03:00:00Z');
const scheduleOf = (name, uid = '5f3a9c1e-0000') => ({ metadata: { name, uid } });
const NIGHTLY = scheduleOf('nightly');

/** Makes a backup on each of these days, and returns the days of those that are left. */
function survivors(days, retention) {
  let all = [];
  for (const day of days) {
    const name = nextBackupName(NIGHTLY, all, START + day * DAY);
    all.push({ ...parseBackupName(name), source: '', day });
    const expired = findExpired(all, name, retention);
    all = all.filter((each) => !expired.includes(each));
  }
  return all.map(({ day }) => day);
}

test.each([
  ['a count', [0, 1, 2, 3, 4], { count: 2 }, [3, 4]],
  ['an age', [0, 1, 2, 3, 4, 5], { maxAge: '2d' }, [2, 3, 4, 5]],
  ['the stricter of the two', [0, 1, 2, 3, 4, 5], { count: 3, maxAge: '48h' }, [3, 4, 5]],
  ['an age shorter than the period', [0, 1, 2], { maxAge: '1h' }, [1, 2]],
  ['the first run after an outage', [0, 1, 2, 100], { maxAge: '7d' }, [0, 1, 2, 100]],
  ['the second one', [0, 1, 2, 100, 101], { maxAge: '7d' }, [100, 101]],
  ['one run with a clock far ahead', [0, 1, 9000, 2, 3], { maxAge: '7d' }, [0, 1, 9000, 2, 3]],
  ['a count after that', [0, 9000, 1, 2], { count: 2 }, [1, 2]],
  ['a clock that is set back', [0, 1, -9000], { count: 1, maxAge: '1d' }, [-9000]],
])('%s', (_, days, retention, expected) => expect(survivors(days, retention)).toEqual(expected));

test.each(Array.from({ length: 100 }, (_, seed) => seed))('retention is safe in history %i', (seed) => {
  const { below, pick } = randomFor(seed, 'retention');
  const sources = ['pvc/a', 'pvc/b', 'pvc/c'];
  let [schedule, now, made, store] = [NIGHTLY, START, 0, []];
  for (let step = 0; step < 60; step++) {
    now += pick([0, 1000, DAY, DAY, DAY, 400 * DAY, -400 * DAY]);
    const event = below(12);
    if (event === 0) schedule = scheduleOf(pick(['nightly', 'night']), `${10_000_000 + step}-0000`);
    if (event === 1) store.push({ name: pick(['nightly', 'nightly-20270101-030000', 'mine']), source: pick(sources) });
    if (event === 2) store.splice(below(store.length), 1);
    if (event < 4) continue;

    const listOwn = () =>
      store.flatMap((each) =>
        parseOwnName(schedule, each.name) ? [Object.assign(each, parseBackupName(each.name))] : [],
      );
    const name = nextBackupName(schedule, listOwn(), now);
    const retention = pick([{ count: 1 + below(4) }, { maxAge: '3d' }, { count: 1 + below(4), maxAge: '1s' }]);
    expect(findExpired(listOwn(), name, retention), 'before the run has succeeded').toEqual([]);
    const saved = sources.filter(() => below(4) > 0);
    made++;
    store.push(...saved.map((source) => ({ name, source, by: schedule, made })));
    const expired = findExpired(listOwn(), name, retention);

    for (const each of expired) expect([each.by, saved.includes(each.source)]).toEqual([schedule, true]);
    for (const source of saved) {
      const own = store.filter((each) => each.by === schedule && each.source === source).reverse();
      const { count = Infinity, maxAge } = retention;
      const isOld = (each) => maxAge && own.slice(0, 2).every(({ time }) => time - each.time > parseMaxAge(maxAge));
      expect(own[0].made).toBe(made);
      expect(own.filter((each) => !expired.includes(each))).toEqual(own.slice(0, count).filter((each) => !isOld(each)));
    }
    store = store.filter((each) => !expired.includes(each));
  }
});

test.each(['a', 'lxpod', 'lxpod-daily', 'x'.repeat(63), `${'x'.repeat(27)}-y`, 'a-20200101-000000-aaaaaaaa-1'])(
  'the schedule %s gives a valid name that only it owns',
  (scheduleName) => {
    const schedule = scheduleOf(scheduleName);
    const name = nextBackupName(schedule, [{ sequence: 99_999_999 }], START);
    expect([dnsLabel(name), name.startsWith('lxpod-')]).toEqual([undefined, false]);
    expect(parseOwnName(schedule, name)).toMatchObject({ time: START, sequence: 100_000_000 });
    expect(parseOwnName(scheduleOf(scheduleName, '00000000'), name)).toBeUndefined();
    expect(parseOwnName(schedule, `copy-of-${name}`)).toBeUndefined();
  },
);
