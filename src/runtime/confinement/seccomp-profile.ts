// Reads a seccomp profile in the JSON format of the OCI runtime specification, with Docker's conditions on rules.
import { LxpodError } from '../../errors.ts';
import {
  ACTION,
  type Condition,
  nativeArchitectures,
  NO_SUCH_CALL,
  type Policy,
  type Rule,
} from './seccomp-compile.ts';

type Fields = Readonly<Record<string, unknown>>;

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
const PROFILE_FIELDS = 'defaultAction defaultErrnoRet defaultErrno architectures archMap flags syscalls comment';
const RULE_FIELDS = 'name names action errnoRet errno args includes excludes comment';
const MOST_CONDITIONS = 12;

export function parseProfile(text: string, capabilities: readonly string[]): { policy: Policy; flags: number } {
  // Arguments have 64 bits, more than JSON.parse keeps.
  const exact = text.replace(/("value(?:Two)?"\s*:\s*)(\d+)/g, '$1"$2"');
  const profile = fieldsOf(JSON.parse(exact), 'the profile', PROFILE_FIELDS);
  const defaultAction = actionOf(profile.defaultAction, profile.defaultErrnoRet, 'defaultAction');
  const rules = listOf(profile.syscalls, 'syscalls').flatMap((value, index) => {
    const rule = fieldsOf(value, `syscalls[${index}]`, RULE_FIELDS);
    return applies(rule, capabilities) ? rulesOf(rule, `syscalls[${index}]`) : [];
  });

  const [own, compatible] = nativeArchitectures();
  const listed = JSON.stringify([profile.architectures, profile.archMap]);
  const permits = defaultAction === ACTION.allow || defaultAction === ACTION.log;
  const flags = listOf(profile.flags, 'flags').reduce((all: number, flag) => all | oneOf(FLAGS, flag, 'flags'), 0);
  const policy = {
    architectures: listed.includes(`"SCMP_ARCH_${compatible.toUpperCase()}"`) ? [own, compatible] : [own],
    // As in libseccomp, a rule that repeats the default says nothing, and one with no conditions outranks the others.
    rules: rules
      .filter((rule) => rule.action !== defaultAction)
      .sort((a, b) => Math.sign(a.conditions?.length ?? 0) - Math.sign(b.conditions?.length ?? 0)),
    defaultAction,
    unknownAction: permits ? defaultAction : NO_SUCH_CALL,
  };
  return { policy, flags };
}

function applies(rule: Fields, capabilities: readonly string[]): boolean {
  const [includes, excludes] = [rule.includes, rule.excludes].map((value) => {
    const { caps, arches } = fieldsOf(value ?? {}, 'includes or excludes', 'caps arches minKernel');
    const held = listOf(caps, 'caps').map((name) => capabilities.some((each) => name === `CAP_${each}`));
    const here = listOf(arches, 'arches').map((name) => name === (process.arch === 'x64' ? 'amd64' : process.arch));
    return { held, here };
  });
  if (!includes || !excludes || excludes.held.includes(true) || excludes.here.includes(true)) return false;
  return !includes.held.includes(false) && (includes.here.length === 0 || includes.here.includes(true));
}

function rulesOf(rule: Fields, where: string): Rule[] {
  const names = [...listOf(rule.names, `${where}.names`), ...(rule.name ? [rule.name] : [])].map(String);
  const action = actionOf(rule.action, rule.errnoRet, `${where}.action`);
  const conditions = listOf(rule.args, `${where}.args`).map((value, index) =>
    conditionOf(value, `${where}.args[${index}]`),
  );
  if (conditions.length > MOST_CONDITIONS) throw wrong(`${where}.args has more than ${MOST_CONDITIONS} conditions`);
  // Two conditions on one argument mean either of them.
  const alternatives = new Set(conditions.map((each) => each.index)).size < conditions.length;
  return alternatives
    ? conditions.map((each) => ({ names, action, conditions: [each] }))
    : [{ names, action, conditions }];
}

function conditionOf(given: unknown, where: string): Condition {
  const { index, op, value, valueTwo } = fieldsOf(given, where, 'index op value valueTwo');
  return {
    index: Number(wholeNumber(index, 5n, `${where}.index`)),
    op: oneOf(OPERATORS, op, `${where}.op`),
    value: wholeNumber(value, 2n ** 64n - 1n, `${where}.value`),
    masked: wholeNumber(valueTwo, 2n ** 64n - 1n, `${where}.valueTwo`),
  };
}

function actionOf(name: unknown, errno: unknown, where: string): number {
  const action = oneOf(ACTIONS, name, where);
  if (action !== ACTION.errno && action !== ACTION.trace) return action;
  return action + Number(wholeNumber(errno ?? 1, 0xffffn, `the error number of ${where}`));
}

function wholeNumber(value: unknown, most: bigint, where: string): bigint {
  const text = typeof value === 'string' ? value : JSON.stringify(value ?? 0);
  if (!/^\d+$/.test(text) || BigInt(text) > most) throw wrong(`${where} must be a whole number from 0 to ${most}`);
  return BigInt(text);
}

function oneOf<T>(choices: ReadonlyMap<unknown, T>, name: unknown, where: string): T {
  const choice = choices.get(name);
  if (choice === undefined)
    throw wrong(`${where} is ${JSON.stringify(name)}, not one of ${[...choices.keys()].join(', ')}`);
  return choice;
}

function listOf(value: unknown, where: string): unknown[] {
  if (value != null && !Array.isArray(value)) throw wrong(`${where} must be a list`);
  return (value ?? []) as unknown[];
}

function fieldsOf(value: unknown, where: string, known: string): Fields {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) throw wrong(`${where} must be an object`);
  const unknown = Object.keys(value).find((key) => !known.split(' ').includes(key));
  if (unknown) throw wrong(`${where} has the field ${unknown}, which lxpod does not support`);
  return value as Fields;
}

function wrong(message: string): LxpodError {
  return new LxpodError('invalid', message);
}
