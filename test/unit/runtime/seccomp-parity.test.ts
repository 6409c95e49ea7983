// Compiles the same profile with lxpod and with libseccomp, which runc uses, and runs both filters on the same calls.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { ACTION, compile } from '../../../src/runtime/security/seccomp/compile.ts';
import { parseProfile } from '../../../src/runtime/security/seccomp/profile.ts';
import SYSCALLS from '../../../src/runtime/security/seccomp/syscalls.gen.json' with { type: 'json' };
import { decide } from '../../support/bpf.ts';
import { has } from '../../support/prerequisites.ts';

const ACTIONS = {
  SCMP_ACT_ALLOW: ACTION.allow,
  SCMP_ACT_LOG: ACTION.log,
  SCMP_ACT_ERRNO: ACTION.errno + 1,
  SCMP_ACT_TRACE: ACTION.trace + 1,
  SCMP_ACT_TRAP: ACTION.trap,
  SCMP_ACT_KILL: ACTION.killThread,
  SCMP_ACT_KILL_PROCESS: ACTION.killProcess,
};
/** In the order of libseccomp's numbers, from 1. */
const OPERATORS = ['NE', 'LT', 'LE', 'EQ', 'GE', 'GT', 'MASKED_EQ'].map((name) => `SCMP_CMP_${name}`);

let directory;

function byLibseccomp({ defaultAction, syscalls }, architecture) {
  const lines = syscalls
    .filter(({ action }) => action !== defaultAction)
    .flatMap(({ names, action, args = [] }) => {
      const conditions = args.flatMap(({ index, op, value, valueTwo }) => [
        index,
        OPERATORS.indexOf(op) + 1,
        value,
        valueTwo,
      ]);
      return names.map((name) => [name, ACTIONS[action], args.length, ...conditions].join(' '));
    });
  const bytes = execFileSync(`${directory}/libseccomp`, [architecture, ACTIONS[defaultAction]], {
    input: lines.join('\n'),
  });
  const code = [];
  for (let at = 0; at < bytes.length; at += 8)
    code.push(bytes.readUInt16LE(at), bytes[at + 2], bytes[at + 3], bytes.readUInt32LE(at + 4));
  return code;
}

function byLxpod(profile, architecture) {
  const text = JSON.stringify(profile, (_, value) => (typeof value === 'bigint' ? String(value) : value));
  return compile({ ...parseProfile(text, []).policy, architectures: [architecture] });
}

function expectSameDecisions(profile, architecture, calls) {
  const decisions = (code) =>
    calls.map(([name, args]) => `${name}(${args}): ${decide(code, architecture, name, args)}`);
  expect(decisions(byLxpod(profile, architecture))).toEqual(decisions(byLibseccomp(profile, architecture)));
}

describe.runIf(has('libseccomp'))("a filter decides as libseccomp's does", () => {
  beforeAll(() => {
    directory = mkdtempSync(`${tmpdir()}/lxpod-seccomp-`);
    execFileSync('cc', [
      '-o',
      `${directory}/libseccomp`,
      `${import.meta.dirname}/../../support/libseccomp.c`,
      '-lseccomp',
    ]);
  });
  afterAll(() => rmSync(directory, { recursive: true }));

  const action = fc.constantFrom(...Object.keys(ACTIONS));

  test.each(Object.keys(SYSCALLS))('on every call of %s', (architecture) => {
    const names = Object.keys(SYSCALLS[architecture]);
    const multiplexers = names.filter((name) => ['socketcall', 'ipc'].includes(name));
    const calls = [
      ...names.map((name) => [name, []]),
      ...multiplexers.flatMap((name) => Array.from({ length: 26 }, (_, call) => [name, [BigInt(call)]])),
    ];
    // These exist on x86 only behind a multiplexer.
    const named = [...new Set([...names, 'accept', 'send', 'recv', 'semop', 'semtimedop'])];
    const rule = fc.record({ names: fc.subarray(named), action });
    const profiles = fc.record({ defaultAction: action, syscalls: fc.tuple(rule) });
    fc.assert(
      fc.property(profiles, (profile) => expectSameDecisions(profile, architecture, calls)),
      { seed: 1, numRuns: 8, endOnFailure: true },
    );
  });

  test.each(Object.keys(SYSCALLS))('on the arguments of calls of %s', (architecture) => {
    const half = fc.constantFrom(0n, 1n, 2n, 0x8000_0000n, 0xffff_ffffn);
    const number = fc.tuple(half, half).map(([high, low]) => (high << 32n) | low);
    const condition = fc.record({
      index: fc.nat(5),
      op: fc.constantFrom(...OPERATORS),
      value: number,
      valueTwo: number,
    });
    const args = fc.uniqueArray(condition, { selector: ({ index }) => index, maxLength: 3 });
    const name = fc.constantFrom('read', 'kill', 'clone', 'personality', 'futex_waitv');
    const rule = fc.record({ names: fc.tuple(name), action, args });
    const syscalls = fc.uniqueArray(rule, { selector: ({ names }) => names[0] });
    const calls = fc.array(fc.tuple(name, fc.array(number, { minLength: 6, maxLength: 6 })), { minLength: 60 });
    fc.assert(
      fc.property(fc.record({ defaultAction: action, syscalls }), calls, (profile, attempts) =>
        expectSameDecisions(profile, architecture, attempts),
      ),
      { seed: 1, numRuns: 40 },
    );
  });

  test.each(Object.keys(SYSCALLS))('where several rules name one call of %s', (architecture) => {
    const rule = (name, actionName, op, value) => ({
      names: [name],
      action: `SCMP_ACT_${actionName}`,
      args: op && [{ index: 0, op: `SCMP_CMP_${op}`, value, valueTwo: 0n }],
    });
    const syscalls = [
      rule('socket', 'ALLOW', 'LT', 38n),
      rule('socket', 'ALLOW', 'EQ', 39n),
      rule('socket', 'ALLOW', 'GT', 40n),
      rule('personality', 'ALLOW', 'EQ', 0n),
      rule('personality', 'TRAP', 'EQ', 8n),
      rule('kill', 'TRAP', 'EQ', 1n),
      rule('kill', 'ALLOW'),
      rule('read', 'ALLOW'),
      rule('read', 'TRAP', 'EQ', 1n),
      rule('write', 'LOG'),
      rule('write', 'ALLOW'),
    ];
    const calls = ['socket', 'socketcall', 'personality', 'kill', 'read', 'write']
      .filter((name) => name in SYSCALLS[architecture])
      .flatMap((name) => [0n, 1n, 2n, 8n, 37n, 38n, 39n, 40n, 41n].map((value) => [name, [value]]));
    expectSameDecisions({ defaultAction: 'SCMP_ACT_ERRNO', syscalls }, architecture, calls);
  });
});
