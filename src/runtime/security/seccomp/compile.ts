// Compiles seccomp rules to classic BPF. It replaces libseccomp, so that lxpod builds with only a C compiler.
import { LxpodError } from '../../../base/errors.ts';
import SYSCALLS from './syscalls.gen.json' with { type: 'json' };

type Architecture = keyof typeof SYSCALLS;

export interface Condition {
  readonly index: number;
  readonly op: 'EQ' | 'NE' | 'LT' | 'LE' | 'GT' | 'GE' | 'MASKED_EQ';
  /** For `MASKED_EQ`, the mask. */
  readonly value: bigint;
  /** For `MASKED_EQ`, what the masked argument must equal. */
  readonly masked?: bigint;
}

export interface Rule {
  readonly names: readonly string[];
  /** A `SECCOMP_RET_*` value. */
  readonly action: number;
  /** The rule matches only if all of these hold. */
  readonly conditions?: readonly Condition[];
}

export interface SeccompPolicy {
  /** A system call made with any other ABI kills the process. */
  readonly architectures: readonly Architecture[];
  /** The first rule that matches decides. */
  readonly rules: readonly Rule[];
  readonly defaultAction: number;
  /** The action for system calls that lxpod's table lacks, such as the newest ones. */
  readonly unknownAction: number;
}

export const ACTION = {
  killProcess: 0x8000_0000,
  killThread: 0,
  trap: 0x0003_0000,
  errno: 0x0005_0000,
  trace: 0x7ff0_0000,
  log: 0x7ffc_0000,
  allow: 0x7fff_0000,
} as const;
export const RETURN_EPERM = ACTION.errno + 1;
export const RETURN_ENOSYS = ACTION.errno + 38;

export const AUDIT_ARCH = { x86_64: 0xc000_003e, x86: 0x4000_0003, aarch64: 0xc000_00b7, arm: 0x4000_0028 } as const;

type Instruction = readonly [code: number, ifTrue: number, ifFalse: number, operand: number];

const [LOAD, AND, JUMP, EQUAL, GREATER, AT_LEAST, RETURN] = [0x20, 0x54, 0x05, 0x15, 0x25, 0x35, 0x06];
const [NUMBER_OFFSET, ARCH_OFFSET, ARGUMENTS_OFFSET] = [0, 4, 16];
/** x32 system calls have this bit set. They would bypass every rule about x86-64's numbers, so they are all refused. */
const X32_SYSCALL_BIT = 0x4000_0000;
const MAX_INSTRUCTIONS = 4096;

/** Compares a 32-bit argument. The kernel ignores the upper half of its register, so the filter must too. */
export function intEquals(index: number, value: bigint): Condition {
  return { index, op: 'MASKED_EQ', value: 0xffff_ffffn, masked: value };
}

/** Returns the program as four numbers for each instruction: the fields of `struct sock_filter`. */
export function compile(policy: SeccompPolicy): number[] {
  const program: Instruction[] = [[LOAD, 0, 0, ARCH_OFFSET]];
  for (const architecture of policy.architectures) {
    const body = compileArchitecture(architecture, policy);
    program.push([EQUAL, 1, 0, AUDIT_ARCH[architecture]], [JUMP, 0, 0, body.length], ...body);
  }
  program.push(ret(ACTION.killProcess));
  if (program.length > MAX_INSTRUCTIONS) {
    const message = `it needs ${program.length} instructions, and the kernel takes ${MAX_INSTRUCTIONS}`;
    throw new LxpodError('invalid', message);
  }
  return program.flat();
}

function ret(action: number): Instruction {
  return [RETURN, 0, 0, action];
}

/** Tests the system call numbers in ascending order, once for each run of numbers that share a result. */
function compileArchitecture(architecture: Architecture, policy: SeccompPolicy): Instruction[] {
  const rulesByName = new Map<string, Rule[]>();
  for (const rule of policy.rules) {
    for (const name of rule.names) rulesByName.set(name, [...(rulesByName.get(name) ?? []), rule]);
  }
  const runs: { last: number; block: Instruction[] }[] = [];
  const extend = (last: number, block: Instruction[]): void => {
    const previous = runs.at(-1);
    if (previous && String(previous.block) === String(block)) previous.last = last;
    else runs.push({ last, block });
  };
  const unknown = [ret(policy.unknownAction)];
  const is64Bit = architecture.endsWith('64');
  for (const [name, number] of Object.entries(SYSCALLS[architecture])) {
    if (number > (runs.at(-1)?.last ?? -1) + 1) extend(number - 1, unknown);
    extend(number, compileRules(rulesByName.get(name) ?? [], policy.defaultAction, is64Bit));
  }
  extend(X32_SYSCALL_BIT - 1, unknown);

  const tests = runs.flatMap(({ last, block }): Instruction[] => {
    if (block.length <= 0xff) return [[GREATER, block.length, 0, last], ...block];
    return [[GREATER, 0, 1, last], [JUMP, 0, 0, block.length], ...block];
  });
  return [[LOAD, 0, 0, NUMBER_OFFSET], ...tests, ret(RETURN_ENOSYS)];
}

function compileRules(rules: readonly Rule[], otherwise: number, is64Bit: boolean): Instruction[] {
  const block: Instruction[] = [];
  for (const { action, conditions = [] } of rules) {
    if (conditions.length === 0) return [...block, ret(action)];
    const test = (rest: Instruction[], condition: Condition): Instruction[] => [
      ...compileCondition(condition, is64Bit, rest.length),
      ...rest,
    ];
    block.push(...conditions.reduceRight(test, [ret(action)]));
  }
  return [...block, ret(otherwise)];
}

/** The code falls through if the condition holds, and otherwise skips `miss` instructions. BPF has 32-bit words. */
function compileCondition({ index, op, value, masked = 0n }: Condition, is64Bit: boolean, miss: number): Instruction[] {
  const high = (number: bigint): number => Number(number >> 32n);
  const low = (number: bigint): number => Number(number & 0xffff_ffffn);
  const loadLow: Instruction = [LOAD, 0, 0, ARGUMENTS_OFFSET + 8 * index];
  const loadHigh: Instruction = [LOAD, 0, 0, ARGUMENTS_OFFSET + 8 * index + 4];
  if (op === 'MASKED_EQ') {
    const lower: Instruction[] = [loadLow, [AND, 0, 0, low(value)], [EQUAL, 0, miss, low(masked)]];
    return is64Bit ? [loadHigh, [AND, 0, 0, high(value)], [EQUAL, 0, miss + 3, high(masked)], ...lower] : lower;
  }
  // NE, LE and LT are EQ, GT and GE with their outcomes swapped.
  const [yes, no] = op === 'NE' || op === 'LE' || op === 'LT' ? [miss, 0] : [0, miss];
  const jump = { EQ: EQUAL, NE: EQUAL, GT: GREATER, LE: GREATER, GE: AT_LEAST, LT: AT_LEAST }[op];
  const lower: Instruction[] = [loadLow, [jump, yes, no, low(value)]];
  if (!is64Bit) return lower;
  const greater: Instruction[] = jump === EQUAL ? [] : [[GREATER, yes + 3, 0, high(value)]];
  return [loadHigh, ...greater, [EQUAL, 0, no + 2, high(value)], ...lower];
}

/** Returns the host's architecture, and the 32-bit one that it also runs. */
export function nativeArchitectures(): [Architecture, Architecture] {
  if (process.arch === 'x64') return ['x86_64', 'x86'];
  if (process.arch === 'arm64') return ['aarch64', 'arm'];
  throw new LxpodError('unsupported', `seccomp profiles work on x86-64 and arm64, not on ${process.arch}`);
}
