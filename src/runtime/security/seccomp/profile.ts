// Parses a seccomp profile in the OCI runtime specification's format, with Docker's `includes` and `excludes`.
import { constants, release } from 'node:os';
import { LxpodError } from '../../../base/errors.ts';
import { isObject, type JsonObject } from '../../../base/json.ts';
import { toGoArch } from '../../../base/version.ts';
import {
  ACTION,
  type Condition,
  nativeArchitectures,
  RETURN_ENOSYS,
  type Rule,
  type SeccompPolicy,
} from './compile.ts';

const ACTIONS = new Map<unknown, number>([
  ['SCMP_ACT_ALLOW', ACTION.allow],
  ['SCMP_ACT_LOG', ACTION.log],
  ['SCMP_ACT_ERRNO', ACTION.errno],
  ['SCMP_ACT_TRACE', ACTION.trace],
  ['SCMP_ACT_TRAP', ACTION.trap],
  ['SCMP_ACT_KILL', ACTION.killThread],
  ['SCMP_ACT_KILL_THREAD', ACTION.killThread],
  ['SCMP_ACT_KILL_PROCESS', ACTION.killProcess],
]);
const OPERATORS = new Map<unknown, Condition['op']>(
  (['EQ', 'NE', 'LT', 'LE', 'GT', 'GE', 'MASKED_EQ'] as const).map((op) => [`SCMP_CMP_${op}`, op]),
);
const FLAGS = new Map<unknown, number>([
  ['SECCOMP_FILTER_FLAG_TSYNC', 1],
  ['SECCOMP_FILTER_FLAG_LOG', 2],
  ['SECCOMP_FILTER_FLAG_SPEC_ALLOW', 4],
]);
const ERROR_NUMBERS = new Map<unknown, number>(Object.entries(constants.errno));
/** On 32-bit x86, these two calls multiplex many. Their first argument is a position in these lists, from 1. */
const MULTIPLEXERS = Object.entries({
  socketcall: `socket bind connect listen accept getsockname getpeername socketpair send recv sendto recvfrom shutdown
    setsockopt getsockopt sendmsg recvmsg accept4 recvmmsg sendmmsg`,
  ipc: 'semop semget semctl semtimedop - - - - - - msgsnd msgrcv msgget msgctl - - - - - - shmat shmdt shmget shmctl',
}).map(([name, calls]) => ({ name, calls: calls.split(/\s+/) }));
const PROFILE_FIELDS = 'defaultAction defaultErrnoRet defaultErrno architectures archMap flags syscalls comment';
const RULE_FIELDS = 'name names action errnoRet errno args includes excludes comment';
const MAX_CONDITIONS = 12;

export function parseProfile(
  text: string,
  capabilities: readonly string[],
  kernel: string = release(),
): { policy: SeccompPolicy; flags: number } {
  // Arguments have 64 bits, and JSON.parse would round them, so they are quoted first.
  const exact = text.replace(/("value(?:Two)?"\s*:\s*)(\d+)/g, '$1"$2"');
  const profile = parseObject(JSON.parse(exact), 'the profile', PROFILE_FIELDS);
  const defaultAction = parseAction(
    profile.defaultAction,
    profile.defaultErrno ?? profile.defaultErrnoRet,
    'defaultAction',
  );
  const rules = parseList(profile.syscalls, 'syscalls').flatMap((value, index) => {
    const rule = parseObject(value, `syscalls[${index}]`, RULE_FIELDS);
    const where = `syscalls[${index}]`;
    return ruleApplies(rule, where, { capabilities, kernel }) ? parseRule(rule, where).flatMap(withMultiplexed) : [];
  });

  const [own, compatible] = nativeArchitectures();
  const listed = JSON.stringify([profile.architectures, profile.archMap]);
  const permits = defaultAction === ACTION.allow || defaultAction === ACTION.log;
  const flags = parseList(profile.flags, 'flags').reduce(
    (all: number, flag) => all | parseEnum(FLAGS, flag, 'flags'),
    0,
  );
  const policy = {
    architectures: listed.includes(`"SCMP_ARCH_${compatible.toUpperCase()}"`) ? [own, compatible] : [own],
    // As in libseccomp, a rule with the default action is dropped, and a rule without conditions takes precedence.
    rules: rules
      .filter((rule) => rule.action !== defaultAction)
      .sort((a, b) => Math.sign(a.conditions?.length ?? 0) - Math.sign(b.conditions?.length ?? 0)),
    defaultAction,
    unknownAction: permits ? defaultAction : RETURN_ENOSYS,
  };
  return { policy, flags };
}

/** A rule applies if everything in its `includes` holds, and nothing in its `excludes`. */
function ruleApplies(
  rule: JsonObject,
  where: string,
  host: { capabilities: readonly string[]; kernel: string },
): boolean {
  const evaluate = (field: 'includes' | 'excludes'): boolean[] => {
    const at = `${where}.${field}`;
    const { caps, arches, minKernel } = parseObject(rule[field] ?? {}, at, 'caps arches minKernel');
    const architectures = parseList(arches, `${at}.arches`);
    return [
      ...parseList(caps, `${at}.caps`).map((name) => host.capabilities.some((each) => name === `CAP_${each}`)),
      ...(architectures.length > 0 ? [architectures.includes(toGoArch(process.arch))] : []),
      ...(minKernel == null || minKernel === '' ? [] : [isKernelAtLeast(host.kernel, minKernel, `${at}.minKernel`)]),
    ];
  };
  const [included, excluded] = [evaluate('includes'), evaluate('excludes')];
  return !included.includes(false) && !excluded.includes(true);
}

function isKernelAtLeast(kernel: string, minimum: unknown, where: string): boolean {
  if (typeof minimum !== 'string' || !/^\d+\.\d+$/.test(minimum))
    throw invalid(`${where} must be a version such as "5.8"`);
  const [major = 0, minor = 0] = kernel.split('.').map((part) => Number.parseInt(part));
  const [minMajor = 0, minMinor = 0] = minimum.split('.').map(Number);
  return major === minMajor ? minor >= minMinor : major > minMajor;
}

/** As in libseccomp, a rule also covers its calls when they go through a multiplexer, whatever their first argument. */
function withMultiplexed(rule: Rule): Rule[] {
  const others = rule.conditions?.filter(({ index }) => index > 0) ?? [];
  const multiplexed = MULTIPLEXERS.flatMap(({ name, calls }) =>
    rule.names.flatMap((call): Rule[] => {
      const value = BigInt(calls.indexOf(call) + 1);
      return value ? [{ ...rule, names: [name], conditions: [{ index: 0, op: 'EQ', value }, ...others] }] : [];
    }),
  );
  return [rule, ...multiplexed];
}

function parseRule(rule: JsonObject, where: string): Rule[] {
  const names = [...parseList(rule.names, `${where}.names`), ...(rule.name ? [rule.name] : [])].map(String);
  const action = parseAction(rule.action, rule.errno ?? rule.errnoRet, `${where}.action`);
  const conditions = parseList(rule.args, `${where}.args`).map((value, index) =>
    parseCondition(value, `${where}.args[${index}]`),
  );
  if (conditions.length > MAX_CONDITIONS) throw invalid(`${where}.args has more than ${MAX_CONDITIONS} conditions`);
  // Two conditions on the same argument are alternatives.
  const alternatives = new Set(conditions.map((each) => each.index)).size < conditions.length;
  return alternatives
    ? conditions.map((each) => ({ names, action, conditions: [each] }))
    : [{ names, action, conditions }];
}

function parseCondition(json: unknown, where: string): Condition {
  const { index, op, value, valueTwo } = parseObject(json, where, 'index op value valueTwo');
  const first = parseUnsigned(value, 2n ** 64n - 1n, `${where}.value`);
  return {
    index: Number(parseUnsigned(index, 5n, `${where}.index`)),
    op: parseEnum(OPERATORS, op, `${where}.op`),
    value: first,
    // libseccomp masks both sides.
    masked: parseUnsigned(valueTwo, 2n ** 64n - 1n, `${where}.valueTwo`) & first,
  };
}

function parseAction(name: unknown, errno: unknown, where: string): number {
  const action = parseEnum(ACTIONS, name, where);
  if (action !== ACTION.errno && action !== ACTION.trace) return action;
  return (
    action + Number(parseUnsigned(ERROR_NUMBERS.get(errno) ?? errno ?? 1, 0xffffn, `the error number of ${where}`))
  );
}

function parseUnsigned(value: unknown, max: bigint, where: string): bigint {
  const text = typeof value === 'string' ? value : JSON.stringify(value ?? 0);
  if (!/^\d+$/.test(text) || BigInt(text) > max) throw invalid(`${where} must be a whole number from 0 to ${max}`);
  return BigInt(text);
}

function parseEnum<T>(choices: ReadonlyMap<unknown, T>, name: unknown, where: string): T {
  const choice = choices.get(name);
  if (choice === undefined)
    throw invalid(`${where} is ${JSON.stringify(name)}, not one of ${[...choices.keys()].join(', ')}`);
  return choice;
}

function parseList(value: unknown, where: string): unknown[] {
  if (value != null && !Array.isArray(value)) throw invalid(`${where} must be a list`);
  return (value ?? []) as unknown[];
}

function parseObject(value: unknown, where: string, known: string): JsonObject {
  if (!isObject(value)) throw invalid(`${where} must be an object`);
  const unknown = Object.keys(value).find((key) => !known.split(' ').includes(key));
  if (unknown) throw invalid(`${where} has the field ${unknown}, which lxpod does not support`);
  return value;
}

function invalid(message: string): LxpodError {
  return new LxpodError('invalid', message);
}
