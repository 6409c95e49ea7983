// Fuzzes sound policies and their weakened forms with the built command and its defaults, and puts each
// finding to `lxpod policy apply`.
//
//   npx tsx bench/policy-fuzz.ts [--seed 1] [--only sound|weak] [--name REGEX]
//
// The times are CPU times, start-up included.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { parseArgs } from 'node:util';
import { confirms, WEAKENED } from '../test/support/weakened-policies.ts';

const { values: flags } = parseArgs({
  options: { seed: { type: 'string', default: '1' }, only: { type: 'string' }, name: { type: 'string', default: '' } },
});
const directory = mkdtempSync(`${tmpdir()}/lxpod-`);
const file = `${directory}/policy.yaml`;

function policy(args, input) {
  const command = [`${import.meta.dirname}/../dist/lxpod.js`, 'policy', ...args, file, '-o', 'json'];
  const { stdout, stderr } = spawnSync(process.execPath, command, { input, encoding: 'utf8' });
  if (!stdout) throw new Error(stderr);
  return JSON.parse(stdout);
}

/** The CPU seconds of finished child processes, from cutime and cstime, which count in hundredths. */
function childSeconds() {
  const [user, system] = readFileSync('/proc/self/stat', 'utf8').split(') ')[1].split(' ').slice(13);
  return (Number(user) + Number(system)) / 100;
}

function apply(object) {
  const [{ results, faults, mutated }] = policy(['apply', '-r', '-'], JSON.stringify(object)).objects;
  return { results: results.map((each) => ({ ...each, status: each.result })), faults, mutated };
}

for (const { name, type, against, ...texts } of WEAKENED.filter((each) => each.name.match(flags.name))) {
  for (const form of flags.only ? [flags.only] : ['sound', 'weak']) {
    writeFileSync(file, texts[form]);
    const start = childSeconds();
    const { findings } = policy(['fuzz', '--seed', flags.seed, ...(against ? ['--against', against] : [])]);
    const seconds = (childSeconds() - start).toFixed(1);
    const right = form === 'sound' ? findings.length === 0 : findings.some((finding) => finding.type === type);
    const confirmed = findings.filter((finding) => confirms(finding, apply)).length;
    if (!right || confirmed < findings.length) process.exitCode = 1;
    console.log(
      `${right ? 'ok   ' : 'WRONG'} ${form.padEnd(5)} ${seconds} s, ${confirmed} of ${findings.length} confirmed: ${name}`,
    );
    if (!right) for (const finding of findings) console.log(`      ${finding.type}: ${finding.message}`);
  }
}
rmSync(directory, { recursive: true });
