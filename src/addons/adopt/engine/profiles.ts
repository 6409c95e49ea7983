// The profiles that adopted machines get.
import type { Engine } from '../../../runtime/engine/engine.ts';
import type { Plan } from '../plan/plan.ts';

const DESCRIPTION = 'The cards, devices and settings of a machine that lxpod has adopted';

export function createProfile(engine: Engine, profile: NonNullable<Plan['profile']>): Promise<void> {
  return engine.callAndWait('POST', '/1.0/profiles', { body: { ...profile, description: DESCRIPTION } });
}

/** A profile that an instance still has stays. */
export async function removeAdoptedProfiles(engine: Engine): Promise<void> {
  type Profile = { name: string; description: string; used_by: string[] | null };
  for (const { name, description, used_by: users } of await engine.call<Profile[]>(
    'GET',
    '/1.0/profiles?recursion=1',
  )) {
    if (name.startsWith('lxpod.') && description === DESCRIPTION && !users?.length)
      await engine.callAndWait('DELETE', `/1.0/profiles/${encodeURIComponent(name)}`);
  }
}
