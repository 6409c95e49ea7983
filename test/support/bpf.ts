import { AUDIT_ARCH } from '../../src/runtime/security/seccomp/compile.ts';
import SYSCALLS from '../../src/runtime/security/seccomp/syscalls.gen.json' with { type: 'json' };

/** Runs classic BPF as the kernel does. `call` is a name or a number. */
export function decide(code, architecture, call, args = []) {
  const data = Buffer.alloc(64);
  data.writeUInt32LE(SYSCALLS[architecture][call] ?? call, 0);
  data.writeUInt32LE(AUDIT_ARCH[architecture], 4);
  args.forEach((value, index) => data.writeBigUInt64LE(value, 16 + 8 * index));
  for (let at = 0, value = 0; ; at++) {
    const [op, ifTrue, ifFalse, operand] = code.slice(4 * at, 4 * at + 4);
    if (op === undefined || Math.max(ifTrue, ifFalse) > 255) throw new Error(`no sound instruction at ${at}`);
    if (op === 0x06) return operand;
    if (op === 0x20) value = data.readUInt32LE(operand);
    else if (op === 0x54) value = (value & operand) >>> 0;
    else if (op === 0x05) at += operand;
    else at += { 0x15: value === operand, 0x25: value > operand, 0x35: value >= operand }[op] ? ifTrue : ifFalse;
  }
}
