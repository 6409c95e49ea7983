// Keeps a container from becoming the user who owns its Pod's network (see sandbox/network-owner.ts).
import {
  ACTION,
  intEquals,
  nativeArchitectures,
  RETURN_ENOSYS,
  RETURN_EPERM,
  type SeccompPolicy,
  type Rule,
} from './seccomp-compile.ts';

/** The calls that take a user ID or give it to a file, which could then be set-user-ID, and the arguments that hold it. */
const UID_ARGUMENTS = {
  setuid: [0],
  setreuid: [0, 1],
  setresuid: [0, 1, 2],
  setfsuid: [0],
  chown: [1],
  fchown: [1],
  lchown: [1],
  fchownat: [2],
};
const CLONE_NEWUSER = 0x1000_0000n;

/** Nothing for a container that has no way to that user, or whose capabilities give it the network anyway. */
export function networkOwnerPolicy(uid: number, capabilities: readonly string[]): SeccompPolicy | undefined {
  const has = (name: string): boolean => capabilities.includes(name);
  if (has('NET_ADMIN') || has('SYS_ADMIN') || !(has('SETUID') || has('CHOWN'))) return undefined;
  const rules = Object.entries(UID_ARGUMENTS).flatMap(([name, indexes]) =>
    indexes.map((index): Rule => {
      return { names: [name, `${name}32`], action: RETURN_EPERM, conditions: [intEquals(index, BigInt(uid))] };
    }),
  );
  // With SETUID, a user namespace can map that user to any other number, which the rules above would let pass.
  if (has('SETUID')) {
    const conditions = [{ index: 0, op: 'MASKED_EQ', value: CLONE_NEWUSER, masked: CLONE_NEWUSER }] as const;
    rules.push(
      { names: ['clone', 'unshare'], action: RETURN_EPERM, conditions },
      { names: ['clone3'], action: RETURN_ENOSYS },
    );
  }
  return { architectures: nativeArchitectures(), rules, defaultAction: ACTION.allow, unknownAction: ACTION.allow };
}
