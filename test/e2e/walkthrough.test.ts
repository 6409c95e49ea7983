// Runs the manual's walk-through: each `sh` block, in one shell. A `text` block is how the output of the one before it ends.
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { has } from '../support/prerequisites.ts';
import { scratchDirectory } from './support/host.ts';
import { succeed } from './support/lxpod.ts';

const ROOT = `${import.meta.dirname}/../..`;
const DIVIDER = '--- end of a block ---\n';

test.runIf(has('Kubernetes'))(
  'the walk-through does what it says',
  async () => {
    const page = readFileSync(`${ROOT}/docs/getting-started/walkthrough.md`, 'utf8');
    const blocks = [...page.matchAll(/^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?/gms)].map(([, commands, shown]) => ({
      commands,
      shown,
    }));
    expect(blocks.filter(({ shown }) => shown)).toHaveLength(3);
    const empty = () => succeed('reset', '--delete-volumes');
    await empty();
    onTestFinished(empty);

    const script = blocks.map(({ commands }) => `${commands}printf %s '${DIVIDER}'\n`).join('');
    const home = scratchDirectory();
    const env = { ...process.env, HOME: home, TMPDIR: home };
    const { stdout } = await promisify(execFile)('bash', ['-euo', 'pipefail', '-c', script], { cwd: ROOT, env });
    const outputs = stdout.split(DIVIDER);
    for (const [at, { shown }] of blocks.entries()) if (shown) expect(outputs[at].slice(-shown.length)).toBe(shown);
  },
  600_000,
);
