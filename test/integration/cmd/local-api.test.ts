// How the daemon wires the local API together, on a host with no engine. Nothing here listens on the network.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { pino } from 'pino';
import { expect, onTestFinished, test, vi } from 'vitest';
import { serveInCluster } from '../../../src/apiserver/server/serving.ts';
import { LxpodError } from '../../../src/base/errors.ts';
import { Manager } from '../../../src/client/controller/manager.ts';
import { Components } from '../../../src/cmd/daemon/components.ts';
import { startLocalApi } from '../../../src/cmd/daemon/local-api.ts';
import { Metrics } from '../../../src/cmd/daemon/metrics.ts';

vi.mock('../../../src/cmd/daemon/cluster-services.ts', () => ({ startClusterServices: async () => ({}) }));
vi.mock('../../../src/apiserver/server/serving.ts', () => {
  const listen = async () => ({ close: async () => {} });
  return { serveInCluster: vi.fn(listen), serveExternal: listen };
});

async function startWithoutEngine() {
  const root = mkdtempSync(`${tmpdir()}/lxpod-daemon-`);
  const engine = () => {
    throw new LxpodError('unavailable', 'there is no engine');
  };
  const daemon = await Components.start(pino({ level: 'silent' }), (components) =>
    startLocalApi(components, {
      paths: { state: root, run: root },
      metrics: components.add(new Metrics()),
      eviction: { thresholds: [] },
      engine,
      openRuntime: async () => engine(),
      onWarning: () => {},
    }),
  );
  onTestFinished(async () => {
    await daemon.close();
    rmSync(root, { recursive: true });
  });
}

test('an attempt to start the kubelet that fails leaves no manager behind', async () => {
  const child = vi.spyOn(Manager.prototype, 'child');
  await startWithoutEngine();
  const open = child.mock.results.filter(({ value }) => !value.signal.aborted);
  expect(open).toHaveLength(2); // Those of the workload controllers and of the backup schedules.
});

test('Pods reach the API only once the aggregated roles and the default accounts are in order', async () => {
  let seen;
  vi.mocked(serveInCluster).mockImplementationOnce(async ({ registry: { store } }) => {
    const view = store
      .objects('clusterroles.rbac.authorization.k8s.io')
      .find(({ metadata }) => metadata.name === 'view');
    seen = { isAggregated: view.rules?.length > 0, accounts: store.objects('serviceaccounts').length };
    return { close: async () => {} };
  });
  await startWithoutEngine();
  expect(seen).toEqual({ isAggregated: true, accounts: 3 });
});
