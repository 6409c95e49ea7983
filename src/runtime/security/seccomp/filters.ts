// Builds the compiled filters that a container can get, from the built-in policies or from a profile's file.
import { readFile, stat } from 'node:fs/promises';
import { wrapError } from '../../../base/errors.ts';
import type { SecurityProfile } from '../../config.ts';
import { compile } from './compile.ts';
import { defaultPolicy, enginePolicy, networkOwnerPolicy } from './policies.ts';
import { parseProfile } from './profile.ts';

export interface SeccompFilter {
  readonly flags: number;
  readonly code: readonly number[];
}

const MAX_PROFILE_BYTES = 1 << 20;
/** Without this flag, kernels before 5.16 disable speculation for a filtered process, which slows it down. */
const SPEC_ALLOW = 4;

export async function profileFilter(
  profile: SecurityProfile,
  capabilities: readonly string[],
): Promise<SeccompFilter | undefined> {
  if (profile === 'unconfined') return undefined;
  if (profile === 'default') return { flags: 0, code: compile(defaultPolicy(capabilities)) };
  try {
    const status = await stat(profile.localhost);
    if (!status.isFile() || status.size > MAX_PROFILE_BYTES) throw new Error('it must be a file of at most 1 MiB');
    const { policy, flags } = parseProfile(new TextDecoder().decode(await readFile(profile.localhost)), capabilities);
    return { flags, code: compile(policy) };
  } catch (cause) {
    throw wrapError('invalid', `cannot use the seccomp profile ${profile.localhost}`, cause);
  }
}

export function engineFilter(): SeccompFilter {
  return { flags: 0, code: compile(enginePolicy()) };
}

export function networkOwnerFilter(uid: number, capabilities: readonly string[]): SeccompFilter | undefined {
  const policy = networkOwnerPolicy(uid, capabilities);
  return policy && { flags: SPEC_ALLOW, code: compile(policy) };
}
