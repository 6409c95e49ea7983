import { readFile, stat } from 'node:fs/promises';
import { LxpodError, messageOf } from '../../base/errors.ts';
import type { SecurityProfile } from '../config.ts';
import { compile } from './seccomp-compile.ts';
import { defaultPolicy, enginePolicy } from './seccomp-default.ts';
import { ownerPolicy } from './seccomp-owner.ts';
import { parseProfile } from './seccomp-profile.ts';

export interface Filter {
  readonly flags: number;
  readonly code: readonly number[];
}

const LARGEST_PROFILE_BYTES = 1 << 20;
/** Without this flag, kernels before 5.16 turn speculation off for a filtered process, and slow it down. */
const SPEC_ALLOW = 4;

export async function filterFor(
  profile: SecurityProfile,
  capabilities: readonly string[],
): Promise<Filter | undefined> {
  if (profile === 'unconfined') return undefined;
  if (profile === 'default') return { flags: 0, code: compile(defaultPolicy(capabilities)) };
  try {
    const status = await stat(profile.localhost);
    if (!status.isFile() || status.size > LARGEST_PROFILE_BYTES) throw new Error('it must be a file of at most 1 MiB');
    const { policy, flags } = parseProfile(new TextDecoder().decode(await readFile(profile.localhost)), capabilities);
    return { flags, code: compile(policy) };
  } catch (cause) {
    throw new LxpodError('invalid', `cannot use the seccomp profile ${profile.localhost}: ${messageOf(cause)}`, {
      cause,
    });
  }
}

export function engineFilter(): Filter {
  return { flags: 0, code: compile(enginePolicy()) };
}

export function ownerFilter(uid: number, capabilities: readonly string[]): Filter | undefined {
  const policy = ownerPolicy(uid, capabilities);
  return policy && { flags: SPEC_ALLOW, code: compile(policy) };
}
