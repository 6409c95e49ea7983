import { expect, test } from 'vitest';
import { paceReboot } from '../../../src/runtime/service/container-reboot.ts';

test.each([
  ['the first reboot', 0, 100, { shortBoots: 1, delayMs: 0 }],
  ['the tenth short boot in a row', 9, 100, { shortBoots: 10, delayMs: 0 }],
  ['a loop', 10, 1000, { shortBoots: 11, delayMs: 4000 }],
  ['a long loop', 5000, 1000, { shortBoots: 5001, delayMs: 4000 }],
  ['a longer boot after a loop', 5000, 5000, { shortBoots: 0, delayMs: 0 }],
  ['a clock that was set back', 5000, -3_600_000, { shortBoots: 0, delayMs: 0 }],
])('paces %s', (_, shortBoots, uptimeMs, expected) => {
  expect(paceReboot(shortBoots, uptimeMs)).toEqual(expected);
});
