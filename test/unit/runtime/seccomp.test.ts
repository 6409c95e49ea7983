import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import {
  ACTION,
  compile,
  nativeArchitectures,
  RETURN_ENOSYS,
  RETURN_EPERM,
} from '../../../src/runtime/security/seccomp/compile.ts';
import { defaultPolicy, networkOwnerPolicy } from '../../../src/runtime/security/seccomp/filters.ts';
import { parseProfile } from '../../../src/runtime/security/seccomp/profile.ts';
import SYSCALLS from '../../../src/runtime/security/seccomp/syscalls.gen.json' with { type: 'json' };
import { decide } from '../../support/bpf.ts';

const [OWN, COMPATIBLE] = nativeArchitectures();

test('a compiled policy decides as its rules say', () => {
  const half = fc.constantFrom(0n, 1n, 2n, 0x8000_0000n, 0xffff_ffffn);
  const number = fc.tuple(half, half).map(([high, low]) => (high << 32n) | low);
  const name = fc.constantFrom('read', 'write', 'close', 'kill', 'openat', 'clone3', 'futex_waitv');
  const action = fc.constantFrom(ACTION.allow, ACTION.log, RETURN_EPERM, ACTION.killProcess);
  const op = fc.constantFrom('EQ', 'NE', 'LT', 'LE', 'GT', 'GE', 'MASKED_EQ');
  const condition = fc.record({ index: fc.nat(2), op, value: number, masked: number });
  const rule = fc.record({
    names: fc.array(name, { maxLength: 2 }),
    action,
    conditions: fc.array(condition, { maxLength: 3 }),
  });
  const policies = fc.record({ rules: fc.array(rule, { maxLength: 30, size: 'max' }), defaultAction: action });
  const calls = fc.array(fc.tuple(name, fc.tuple(number, number, number)), { minLength: 20 });

  const property = fc.property(
    policies,
    fc.constantFrom(...Object.keys(SYSCALLS)),
    calls,
    (policy, architecture, attempts) => {
      const code = compile({ ...policy, architectures: [architecture], unknownAction: RETURN_ENOSYS });
      const cut = (value) => BigInt.asUintN(architecture.endsWith('64') ? 64 : 32, value);
      for (const [call, args] of attempts) {
        const holds = (each) => {
          const [a, b] = [cut(args[each.index]), cut(each.value)];
          return {
            EQ: a === b,
            NE: a !== b,
            LT: a < b,
            LE: a <= b,
            GT: a > b,
            GE: a >= b,
            MASKED_EQ: (a & b) === cut(each.masked),
          }[each.op];
        };
        const first = policy.rules.find(({ names, conditions }) => names.includes(call) && conditions.every(holds));
        expect(decide(code, architecture, call, args)).toBe(first?.action ?? policy.defaultAction);
      }
    },
  );
  fc.assert(property, { seed: 1, numRuns: 150 });
});

describe('the default profile', () => {
  const usual = compile(defaultPolicy(['CHOWN', 'SYS_CHROOT']));

  test.each([
    ['read', [], ACTION.allow],
    ['chroot', [], ACTION.allow],
    ['mount', [], RETURN_EPERM],
    ['keyctl', [], RETURN_EPERM],
    ['io_uring_setup', [], RETURN_EPERM],
    ['clone', [0x11n], ACTION.allow],
    ['clone', [0x1000_0011n], RETURN_EPERM],
    ['clone3', [], RETURN_ENOSYS],
    ['socket', [2n], ACTION.allow],
    ['socket', [(1n << 32n) | 40n], RETURN_EPERM],
    ['socket', [38n], RETURN_EPERM],
    ['socket', [39n], ACTION.allow],
    ['personality', [0x4_0000n], RETURN_EPERM],
    [999, [], RETURN_ENOSYS],
    [0x4000_00a5, [], RETURN_ENOSYS],
  ])('answers %s(%s)', (call, args, action) => {
    expect([decide(usual, OWN, call, args), decide(usual, COMPATIBLE, call, args)]).toEqual([action, action]);
  });

  test('lets no socket be made through the 32-bit call that hides its family', () => {
    const code = compile({ ...defaultPolicy([]), architectures: ['x86'] });
    expect([1n, 2n].map((call) => decide(code, 'x86', 'socketcall', [call]))).toEqual([RETURN_ENOSYS, ACTION.allow]);
  });

  test('allows more calls with more capabilities', () => {
    const code = compile(defaultPolicy(['SYS_ADMIN']));
    expect(['mount', 'clone3', 'bpf', 'chroot'].map((call) => decide(code, OWN, call) === ACTION.allow)).toEqual([
      true,
      true,
      true,
      false,
    ]);
  });

  test('names only calls that exist', () => {
    const known = new Set(Object.values(SYSCALLS).flatMap(Object.keys));
    expect(defaultPolicy([]).rules.flatMap(({ names }) => names.filter((name) => !known.has(name)))).toEqual([]);
  });
});

describe("the filter that guards the network's owner", () => {
  const OWNER = 0x7012_3456n;

  test.each(Object.keys(SYSCALLS))(
    'refuses that user ID, and no other, in every call of %s that takes one',
    (architecture) => {
      const code = compile({ ...networkOwnerPolicy(Number(OWNER), ['SETUID']), architectures: [architecture] });
      const calls = Object.keys(SYSCALLS[architecture]).filter((name) => /^set\w*uid|chown/.test(name));
      expect(calls.length).toBeGreaterThanOrEqual(6);
      for (const call of calls) {
        const places = { setreuid: [0, 1], setresuid: [0, 1, 2], fchownat: [2] }[call.replace('32', '')];
        for (const index of places ?? [call.includes('chown') ? 1 : 0]) {
          const actionFor = (uid) => decide(code, architecture, call, [0n, 0n, 0n].with(index, uid));
          expect([OWNER, (1n << 32n) | OWNER, OWNER + 1n].map(actionFor)).toEqual([
            RETURN_EPERM,
            RETURN_EPERM,
            ACTION.allow,
          ]);
        }
      }
    },
  );

  test.each([[[]], [['KILL', 'SETGID']], [['SETUID', 'NET_ADMIN']], [['CHOWN', 'SYS_ADMIN']]])(
    'is not needed with %j',
    (capabilities) => {
      expect(networkOwnerPolicy(Number(OWNER), capabilities)).toBeUndefined();
    },
  );
});

describe('a profile from a file', () => {
  const compiled = (text, capabilities = []) => compile(parseProfile(text, capabilities).policy);

  test('keeps all 64 bits of an argument, and kills calls of an architecture that it does not list', () => {
    const code =
      compiled(`{"defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": 13, "syscalls": [{"names": ["read", "no_such"],
      "action": "SCMP_ACT_ALLOW", "args": [{"index": 0, "value": 18446744073709551615, "op": "SCMP_CMP_EQ"}]}]}`);
    expect(decide(code, OWN, 'read', [2n ** 64n - 1n])).toBe(ACTION.allow);
    expect(decide(code, OWN, 'read', [2n ** 64n - 2n])).toBe(ACTION.errno + 13);
    expect(decide(code, COMPATIBLE, 'read', [2n ** 64n - 1n])).toBe(ACTION.killProcess);
  });

  test("follows Docker's conditions on capabilities", () => {
    const syscalls = [{ names: ['mount'], action: 'SCMP_ACT_ALLOW', includes: { caps: ['CAP_SYS_ADMIN'] } }];
    const text = JSON.stringify({ defaultAction: 'SCMP_ACT_ERRNO', syscalls });
    expect(decide(compiled(text), OWN, 'mount')).toBe(RETURN_EPERM);
    expect(decide(compiled(text, ['SYS_ADMIN']), OWN, 'mount')).toBe(ACTION.allow);
  });

  test.each([
    ['5.9.1', false],
    ['5.10.0-28-amd64', true],
    ['5.15.0', true],
    ['6.1-rc1', true],
    ['4.19.0', false],
  ])('follows minKernel 5.10 on Linux %s', (kernel, isNewEnough) => {
    const syscalls = [
      { names: ['ptrace'], action: 'SCMP_ACT_ALLOW', includes: { minKernel: '5.10' } },
      { names: ['mount'], action: 'SCMP_ACT_ALLOW', excludes: { minKernel: '5.10' } },
    ];
    const { policy } = parseProfile(JSON.stringify({ defaultAction: 'SCMP_ACT_ERRNO', syscalls }), [], kernel);
    expect(policy.rules.flatMap(({ names }) => names)).toEqual([isNewEnough ? 'ptrace' : 'mount']);
  });

  test('takes an error by its name', () => {
    const syscalls = [{ names: ['kill'], action: 'SCMP_ACT_ERRNO', errno: 'EACCES' }];
    const code = compiled(JSON.stringify({ defaultAction: 'SCMP_ACT_ERRNO', defaultErrno: 'ENOSYS', syscalls }));
    expect([decide(code, OWN, 'kill'), decide(code, OWN, 'read')]).toEqual([ACTION.errno + 13, RETURN_ENOSYS]);
  });

  test.each([
    [{}, 'defaultAction is undefined'],
    [
      { defaultAction: 'SCMP_ACT_ALLOW', syscalls: [{ action: 'SCMP_ACT_KILL', includes: { minKernel: 5.1 } }] },
      'syscalls[0].includes.minKernel must be a version',
    ],
    [{ defaultAction: 'SCMP_ACT_NOTIFY' }, 'defaultAction is "SCMP_ACT_NOTIFY", not one of'],
    [{ defaultAction: 'SCMP_ACT_ALLOW', syscall: [] }, 'has the field syscall'],
    [
      { defaultAction: 'SCMP_ACT_ALLOW', syscalls: [{ names: 'read', action: 'SCMP_ACT_KILL' }] },
      'syscalls[0].names must be a list',
    ],
    [
      { defaultAction: 'SCMP_ACT_ALLOW', syscalls: [{ action: 'SCMP_ACT_KILL', args: [{ index: 6 }] }] },
      'args[0].index must be',
    ],
  ])('refuses %j', (profile, message) => {
    expect(() => compiled(JSON.stringify(profile))).toThrow(message);
  });
});
