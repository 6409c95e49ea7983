// Writes the system call numbers that seccomp profiles are compiled with. Needs Debian's `seccomp` package.
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';

const range = (first, count) => Array.from({ length: count }, (_, index) => first + index);
const ORDINARY = range(0, 512);
const NUMBERS = { x86_64: ORDINARY, x86: ORDINARY, aarch64: ORDINARY, arm: [...ORDINARY, ...range(0xf0001, 6)] };

const lines = Object.entries(NUMBERS).map(([architecture, numbers]) => {
  const script = 'for n; do scmp_sys_resolver -a "$0" $n; done';
  const names = execFileSync('sh', ['-c', script, architecture, ...numbers], { encoding: 'utf8' }).split('\n');
  const known = numbers.flatMap((number, index) => (names[index] === 'UNKNOWN' ? [] : [[names[index], number]]));
  return `  "${architecture}": ${JSON.stringify(Object.fromEntries(known))}`;
});
writeFileSync(
  `${import.meta.dirname}/../src/runtime/security/seccomp/syscalls.gen.json`,
  `{\n${lines.join(',\n')}\n}\n`,
);
