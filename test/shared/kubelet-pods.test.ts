import { resolve } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startCriDaemon } from '../e2e/support/cri.ts';
import { kubectl, output, startCluster } from '../kubelet/cluster.ts';
import { has } from '../support/prerequisites.ts';

const pods = resolve(process.env.SHARED_DIR ?? '../shared', 'pods');

test.runIf(has('Kubernetes'))('under kubelet, every recorded Pod behaves as it did with containerd', async () => {
  const daemon = await startCriDaemon();
  onTestFinished(() => daemon.stop());
  onTestFinished(await startCluster());
  onTestFinished(() => kubectl('delete', 'pods', '--all', '--grace-period=1'), 120_000);
  const report = await output(`${pods}/compare`, ['kubectl', `${pods}/cases`]).catch(
    (error) => error.stdout + error.stderr,
  );
  expect(report).toMatch(/^(\d+) of \1 Pods behave as recorded$/);
});
