// Under the daemon, the shared Pods end as they did under kubelet and containerd.
import { execFile } from 'node:child_process';
import { expect, test } from 'vitest';
import { startAgent, stopAgent } from '../e2e/support/local-pods.ts';
import { lxpod } from '../e2e/support/lxpod.ts';

const directory = `${process.env.SHARED_DIR ?? '../shared'}/pods`;

test('compare agrees on every Pod', async () => {
  const daemon = await startAgent();
  const report = await new Promise((resolve) =>
    execFile(`${directory}/compare`, ['lxpod', `${directory}/cases`], (_, stdout, stderr) => resolve(stdout + stderr)),
  );
  // It leaves this account behind, which `lxpod run` would refuse to take over.
  await lxpod(['delete', 'serviceaccount', 'token-files']);
  await stopAgent(daemon);
  expect(report).toMatch(/^([1-9]\d*) of \1 Pods behave as recorded\n$/);
});
