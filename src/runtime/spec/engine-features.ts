import { LxpodError } from '../../base/errors.ts';
import { didYouMean } from '../../kube/machinery/suggest.ts';
import { NESTING_ANNOTATION, PROFILES_ANNOTATION } from '../../kube/types/lxpod.ts';
import { readSwitch } from '../../kube/validation/annotations.ts';
import type { Labels, SandboxConfig } from '../config.ts';

/** What a Pod's annotations can ask of the engine. Both can give root on the host, so the operator must allow them. */
interface EngineFeatures {
  readonly profiles: readonly string[];
  readonly nesting: boolean;
}

/** The operator's settings for those features. */
export interface FeaturePolicy {
  /** The engine's profiles that every container gets. */
  readonly profiles?: readonly string[];
  /** What a Pod's annotations may ask for. The default is nothing. */
  readonly allow?: { readonly profiles?: readonly string[]; readonly nesting?: boolean };
}

export function resolveEngineFeatures(policy: FeaturePolicy, { annotations = {} }: SandboxConfig): EngineFeatures {
  const { profiles: always = [], allow = {} } = policy;
  const requested =
    annotations[PROFILES_ANNOTATION]?.split(',')
      .map((name) => name.trim())
      .filter(Boolean) ?? [];
  const allowed = [...always, ...(allow.profiles ?? [])];
  const forbidden = requested.find((name) => !allowed.includes(name));
  if (forbidden) {
    const message = `the annotation ${PROFILES_ANNOTATION} asks for the profile ${forbidden}, which is not allowed`;
    const hint = didYouMean(forbidden, allowed) ?? 'The operator allows a profile with --allow-profile NAME.';
    throw new LxpodError('invalid', message, { hint });
  }

  const nesting = parseBooleanAnnotation(annotations, NESTING_ANNOTATION);
  if (nesting && !allow.nesting) {
    throw new LxpodError('invalid', `the annotation ${NESTING_ANNOTATION} asks for nesting, which is not allowed`, {
      hint: 'The operator allows it with --allow-nesting.',
    });
  }
  return { profiles: [...new Set([...always, ...requested])], nesting };
}

export function parseBooleanAnnotation(annotations: Labels, name: string): boolean {
  const setting = readSwitch(annotations[name]);
  if (typeof setting === 'boolean') return setting;
  const value = JSON.stringify(annotations[name]);
  throw new LxpodError('invalid', `the annotation ${name} is ${value}, but ${setting.problem}`);
}
