import { afterEach, expect, test, vi } from 'vitest';
import { TokenManager } from '../../../../src/node/kubelet/worker/volume-manager.ts';

afterEach(() => vi.useRealTimers());

function start() {
  vi.useFakeTimers({ now: 1_000_000 });
  let count = 0;
  const request = vi.fn(async () => `token ${++count}`);
  return { request, tokens: new TokenManager({ host: { api: { requestToken: request } }, pod: {} }) };
}

test.each([
  [600, 480],
  [10 * 86_400, 86_400],
])('a token of %i s is replaced after %i', async (expirationSeconds, after) => {
  const { tokens } = start();
  await tokens.get({ expirationSeconds });
  vi.advanceTimersByTime(1000 * after - 1);
  expect([tokens.needsRefresh, await tokens.get({ expirationSeconds })]).toEqual([false, 'token 1']);
  vi.advanceTimersByTime(1);
  expect([tokens.needsRefresh, await tokens.get({ expirationSeconds }), tokens.needsRefresh]).toEqual([
    true,
    'token 2',
    false,
  ]);
});

test('each audience has its own token, and a clock that is set back replaces them', async () => {
  const { tokens } = start();
  expect([await tokens.get({}), await tokens.get({ audience: 'vault' })]).toEqual(['token 1', 'token 2']);
  vi.setSystemTime(0);
  expect(await tokens.get({})).toBe('token 3');
});

test('a token that cannot be refreshed is used until it expires', async () => {
  const { tokens, request } = start();
  await tokens.get({ expirationSeconds: 600 });
  request.mockRejectedValue(new Error('no account'));
  vi.advanceTimersByTime(599_000);
  expect([await tokens.get({ expirationSeconds: 600 }), tokens.needsRefresh]).toEqual(['token 1', true]);
  vi.advanceTimersByTime(1000);
  await expect(tokens.get({ expirationSeconds: 600 })).rejects.toThrow('no account');
});
