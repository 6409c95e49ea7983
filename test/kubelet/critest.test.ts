// Kubernetes' conformance suite for runtimes. No distribution packages it, so this runs only where it is on the PATH.
import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { startCriDaemon } from '../e2e/support/cri.ts';
import { eventually, scratchDirectory } from '../e2e/support/host.ts';
import { has } from '../support/prerequisites.ts';
import { output } from './cluster.ts';

/** docs/internals/node.md says why these specs can't pass. */
const SKIPPED_SPECS = [
  'public image with digest should be pulled and removed',
  'should support seccomp unconfined on the container',
  'should support nil profile, which is unconfined',
];

test.runIf(has('critest'))('critest passes', { timeout: 900_000 }, async () => {
  const daemon = await startCriDaemon();
  onTestFinished(() => daemon.stop());
  await eventually(() => daemon.cri.listPodSandbox());
  const file = `${scratchDirectory()}/report.json`;
  const flags = [`--ginkgo.json-report=${file}`, `--ginkgo.skip=${SKIPPED_SPECS.join('|')}`];
  // Ignore the exit code: the report has the details.
  await output('critest', ['--runtime-endpoint=unix:///run/lxpod.sock', ...flags]).catch(() => {});
  const specs = JSON.parse(readFileSync(file, 'utf8'))[0].SpecReports.filter((spec) => spec.LeafNodeType === 'It');
  const failures = specs
    .filter(({ State }) => !['passed', 'skipped'].includes(State))
    .map((spec) => `${spec.LeafNodeText}: ${spec.Failure.Message}`);
  expect(failures).toEqual([]);
  expect(specs.filter((spec) => spec.State === 'passed').length).toBeGreaterThanOrEqual(96);
});
