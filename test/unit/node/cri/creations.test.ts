import { expect, test, vi } from 'vitest';
import { PendingCreations } from '../../../../src/node/cri/server/runtime-service.ts';

const container = { id: 'c', sandboxId: 's', config: { name: 'main', image: 'i' } };
const patient = new AbortController().signal;

test('a container whose caller gave up stays hidden until the retry gets it', async () => {
  const creations = new PendingCreations();
  const create = vi.fn(async () => container);
  await expect(creations.join(container, AbortSignal.abort(new Error('too late')), create)).rejects.toThrow('too late');
  expect(creations.isDelivered(container)).toBe(false);
  expect(await creations.join(container, patient, create)).toBe(container);
  expect([creations.isDelivered(container), create.mock.calls.length]).toEqual([true, 1]);
});

test('a creation that failed is tried again', async () => {
  const creations = new PendingCreations();
  await expect(creations.join(container, patient, () => Promise.reject(new Error('full')))).rejects.toThrow('full');
  expect(await creations.join(container, patient, async () => container)).toBe(container);
});
