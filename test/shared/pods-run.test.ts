// Under `lxpod run`, the Pods whose outcome kubelet and containerd recorded give that log and exit code.
import { readdirSync, readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startAgent, stopAgent } from '../e2e/support/local-pods.ts';
import { lxpod } from '../e2e/support/lxpod.ts';

const directory = `${process.env.SHARED_DIR ?? '../shared'}/pods/cases`;
const names = readdirSync(directory).flatMap((file) => /^(.*)\.yaml$/.exec(file)?.[1] ?? []);

// A Pod with an account runs through the daemon.
let daemon;
beforeAll(async () => {
  daemon = await startAgent();
});
afterAll(() => stopAgent(daemon));

test.concurrent.each(names)('%s', async (name) => {
  const { log, ended } = JSON.parse(readFileSync(`${directory}/${name}.json`, 'utf8'));
  const { status, stdout, stderr } = await lxpod(['run', `${directory}/${name}.yaml`]);
  // The record has only the last run of `main`, with both streams in one.
  const ofMain = (text) => (/^\[main\] /m.test(stdout) ? text.replace(/^(?!\[main\] ).*\n|^\[main\] /gm, '') : text);
  const errors = name === 'exit-code' ? stderr : '';
  expect({ status, log: ofMain(stdout) + errors }, stderr).toEqual({ status: ended.main.exitCode, log });
});
