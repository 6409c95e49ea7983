import { LxpodError } from '../../base/errors.ts';
import { NESTING, PROFILES, readSwitch } from '../../kube/manifest/annotations.ts';
import { didYouMean } from '../../kube/manifest/nearest.ts';
import type { Labels, SandboxConfig } from '../config.ts';
import type { RuntimeOptions } from '../context.ts';

/** What only the engine can give. Profiles and nesting can give root on the host, so the operator must allow them. */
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
  const allowed = [...always, ...(allow.profiles ?? [])];
  const refused = asked.find((name) => !allowed.includes(name));
  if (refused) {
    throw new LxpodError(
      'invalid',
      `the annotation ${PROFILES} asks for the profile ${refused}, which is not allowed`,
      {
        hint: didYouMean(refused, allowed) ?? 'The operator allows a profile with --allow-profile NAME.',
      },
    );
  }

  const nesting = isOn(annotations, NESTING);
  if (nesting && !allow.nesting) {
    throw new LxpodError('invalid', `the annotation ${NESTING} asks for nesting, which is not allowed`, {
      hint: 'The operator allows it with --allow-nesting.',
    });
  }
  return { profiles: [...new Set([...always, ...asked])], nesting };
}

export function isOn(annotations: Labels, name: string): boolean {
  const setting = readSwitch(annotations[name]);
  if (typeof setting === 'boolean') return setting;
  throw new LxpodError(
    'invalid',
    `the annotation ${name} is ${JSON.stringify(annotations[name])}, but ${setting.problem}`,
  );
}
