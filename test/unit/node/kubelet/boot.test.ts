import { expect, test, vi } from 'vitest';
import { monotonicNow } from '../../../../src/base/host/clock.ts';
import { followBoot } from '../../../../src/node/kubelet/prober/boot.ts';
import { execCommand } from '../../../../src/node/kubelet/prober/handlers.ts';

vi.mock('../../../../src/node/kubelet/prober/handlers.ts');

test.each([
  ['a new boot', 0, false, 1],
  ['an old boot that readiness waits for', 7_200_000, true, 1],
  ['any other old boot', 7_200_000, false, 0],
])('asks about %s only as often as needed', async (_, ageMs, isAwaited, execs) => {
  execCommand.mockClear().mockResolvedValue({ code: 0, output: 'systemd running\nend\n' });
  const target = {
    container: { name: 'main' },
    signal: new AbortController().signal,
    startedAt: monotonicNow() - ageMs,
  };
  await followBoot({ recordEvent: expect.unreachable }, target, isAwaited);
  expect(execCommand).toHaveBeenCalledTimes(execs);
});
