import { LxpodError } from '../../errors.ts';
import type { SandboxConfig } from '../config.ts';
import type { RuntimeOptions } from '../context.ts';

const PROFILES = 'lxpod.io/profiles';
const NESTING = 'lxpod.io/nesting';

/** What only the engine can give. Either can give root on the host, so the operator says which are allowed. */
export interface Extras {
  readonly profiles: readonly string[];
  readonly nesting: boolean;
}

export function extrasFor(
  options: Pick<RuntimeOptions, 'profiles' | 'allow'>,
  { annotations = {} }: SandboxConfig,
): Extras {
  const { profiles: always = [], allow = {} } = options;
  const asked =
    annotations[PROFILES]?.split(',')
      .map((name) => name.trim())
      .filter(Boolean) ?? [];
  const refused = asked.find((name) => !always.includes(name) && !allow.profiles?.includes(name));
  if (refused) {
    throw new LxpodError(
      'invalid',
      `the annotation ${PROFILES} asks for the profile ${refused}, which is not allowed`,
      {
        hint: 'The operator allows a profile with --allow-profile NAME.',
      },
    );
  }

  const nesting = annotations[NESTING] ?? 'false';
  if (nesting !== 'true' && nesting !== 'false') {
    throw new LxpodError('invalid', `the annotation ${NESTING} is ${JSON.stringify(nesting)}, not "true" or "false"`);
  }
  if (nesting === 'true' && !allow.nesting) {
    throw new LxpodError('invalid', `the annotation ${NESTING} asks for nesting, which is not allowed`, {
      hint: 'The operator allows it with --allow-nesting.',
    });
  }
  return { profiles: [...new Set([...always, ...asked])], nesting: nesting === 'true' };
}
