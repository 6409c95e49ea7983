import { execFileSync } from 'node:child_process';

const range = (first, count) => Array.from({ length: count }, (_, index) => first + index);
/** The calls of Linux 6.7. A fixed end gives the same file with any later libseccomp. */
const COMMON = range(0, 457);
const NUMBERS = { x86_64: COMMON, x86: COMMON, aarch64: COMMON, arm: [...COMMON, ...range(0xf0001, 6)] };
/** Later kernels put these two in a gap of x86-64's table. */
const LEFT_OUT = ['UNKNOWN', 'uretprobe', 'uprobe'];

/** The system call numbers that seccomp profiles are compiled with. It needs Debian's `seccomp` package. */
export function generateSyscalls() {
  const lines = Object.entries(NUMBERS).map(([architecture, numbers]) => {
    const script = 'for n; do scmp_sys_resolver -a "$0" $n; done';
    const names = execFileSync('sh', ['-c', script, architecture, ...numbers], { encoding: 'utf8' }).split('\n');
    const known = numbers.flatMap((number, index) => (LEFT_OUT.includes(names[index]) ? [] : [[names[index], number]]));
    return `  "${architecture}": ${JSON.stringify(Object.fromEntries(known))}`;
  });
  return { 'src/runtime/security/seccomp/syscalls.gen.json': `{\n${lines.join(',\n')}\n}\n` };
}
