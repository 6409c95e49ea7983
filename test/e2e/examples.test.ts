import { readFileSync } from 'node:fs';
import { stripVTControlCharacters } from 'node:util';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { eventually, run } from './support/host.ts';
import { startAgent, stopAgent } from './support/local-pods.ts';
import { startLxpod, succeed } from './support/lxpod.ts';

const example = (name) => `${import.meta.dirname}/../../examples/${name}.yaml`;

let daemon;
beforeAll(async () => {
  daemon = await startAgent();
});
afterAll(() => stopAgent(daemon));

test.concurrent('the machine example boots, and its service answers its neighbour', { timeout: 300_000 }, async () => {
  const running = startLxpod(['run', example('machine')]);
  await eventually(() => running.stdout.includes('[visitor] a service of machine has answered'), {
    timeoutMs: 240_000,
  });
  running.kill('SIGINT');
  expect((await running.ended).stdout).toMatch(/\[system\] .*Reached target .*Shutdown/);

  const readme = readFileSync(`${import.meta.dirname}/../../README.md`, 'utf8');
  const [, manifest, output] = /```yaml\n(.*?)```.*?machine\.yaml\n(.*?)\n```/s.exec(readme);
  expect(readFileSync(example('machine'), 'utf8').replace(/^#.*\n/gm, '')).toBe(manifest);
  for (const line of output.split('\n...\n')) expect(stripVTControlCharacters(running.stdout)).toContain(line);
});

test.concurrent('the counter example runs in the foreground, and takes its Services and claims with it', async () => {
  const running = startLxpod(['run', example('counter')]);
  await eventually(() => /^visit \d/.test(run('curl', '-sm20', 'localhost:8088/cgi-bin/count')), { intervalMs: 500 });
  running.kill('SIGINT');
  await running.ended;
  await eventually(
    async () => (await succeed('get', 'pods,services,pvc,pv', '-o', 'name')).includes('counter') === false,
    {
      intervalMs: 500,
    },
  );
});
