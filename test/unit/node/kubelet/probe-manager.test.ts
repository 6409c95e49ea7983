import { expect, test, vi } from 'vitest';
import { runProbe } from '../../../../src/node/kubelet/prober/handlers.ts';
import { ProbeManager } from '../../../../src/node/kubelet/prober/manager.ts';

vi.mock('../../../../src/node/kubelet/prober/handlers.ts');

test('no probe counts while its namespace is held, even if it started before the hold', async () => {
  let isHeld = false;
  runProbe
    .mockImplementation(async () => 'timed out')
    .mockImplementationOnce(async () => {
      isHeld = true;
      return 'timed out';
    });
  const host = { isHeld: vi.fn(() => isHeld) };
  const livenessProbe = { exec: { command: ['true'] }, periodSeconds: 0.01, failureThreshold: 1 };
  const pod = { metadata: { namespace: 'shop' }, spec: { containers: [{ name: 'main', livenessProbe }] } };
  const probers = new ProbeManager({ pod, host, recordEvent() {} }, () => {});
  const health = probers.sync([{ id: 'c', config: { name: 'main' }, startedAt: Date.now() }]);

  await vi.waitFor(() => expect(host.isHeld.mock.calls.length).toBeGreaterThan(5), { timeout: 20_000 });
  expect({ probes: runProbe.mock.calls.length, failed: health.get('c').failed }).toEqual({
    probes: 1,
    failed: undefined,
  });
  isHeld = false;
  await vi.waitFor(() => expect(health.get('c').failed).toBe('livenessProbe'), { timeout: 20_000 });
  probers.sync([]);
});
