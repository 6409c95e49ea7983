import { posix } from 'node:path';
import { ignoring, LxpodError } from '../../base/errors.ts';
import { didYouMean } from '../../kube/machinery/suggest.ts';
import { NESTING_ANNOTATION, PROFILES_ANNOTATION, UNSHIFTED_ANNOTATION } from '../../kube/types/lxpod.ts';
import { readSwitch } from '../../kube/validation/annotations.ts';
import type { Labels, SandboxConfig } from '../config.ts';
import type { Settings } from '../engine/instance-api.ts';
import { ALLOW_KEY, CONTAINERS_KEY } from '../engine/keys.ts';
import { isTrue } from '../engine/project.ts';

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

interface FeatureContext extends FeaturePolicy {
  readonly instances: { profile(name: string): Promise<{ readonly config: Settings }> };
}

/** The engine is asked only about what the daemon's flags don't allow. */
export async function resolveEngineFeatures(context: FeatureContext, pod: SandboxConfig): Promise<EngineFeatures> {
  const { profiles: always = [], allow = {} } = context;
  const { annotations = {} } = pod;
  const requested = splitList(annotations[PROFILES_ANNOTATION]);
  const settingsOf = async (name: string): Promise<Settings> =>
    (await context.instances.profile(name).catch(ignoring('invalid')))?.config ?? {};

  const allowed = [...always, ...(allow.profiles ?? [])];
  for (const name of requested) {
    if (allowed.includes(name) || allowsPod(await settingsOf(name), pod)) continue;
    const message = `the annotation ${PROFILES_ANNOTATION} asks for the profile ${name}, which is not allowed`;
    const remedy = `The operator allows a profile with --allow-profile NAME, or with its key ${ALLOW_KEY}=${pod.namespace}/${pod.name}.`;
    throw new LxpodError('invalid', message, { hint: didYouMean(name, allowed) ?? remedy });
  }

  const profiles = [...new Set([...always, ...requested])];
  const nesting = parseBooleanAnnotation(annotations, NESTING_ANNOTATION);
  if (nesting && !allow.nesting && !(await Promise.all(requested.map(settingsOf))).some(nests)) {
    throw new LxpodError('invalid', `the annotation ${NESTING_ANNOTATION} asks for nesting, which is not allowed`, {
      hint: 'The operator allows it with --allow-nesting.',
    });
  }
  return { profiles, nesting };
}

/** Like `resolveEngineFeatures`, without the profiles that are meant for the Pod's other containers, or their nesting. */
export async function resolveContainerFeatures(
  context: FeatureContext,
  pod: SandboxConfig,
  container: string,
): Promise<EngineFeatures> {
  const { profiles, nesting } = await resolveEngineFeatures(context, pod);
  const others = new Set<string>();
  let mayNest = context.allow?.nesting === true;
  for (const name of splitList(pod.annotations?.[PROFILES_ANNOTATION])) {
    const { config } = await context.instances.profile(name);
    const only = splitList(config[CONTAINERS_KEY]);
    // A Pod must not get rid of one of the operator's profiles by asking for it.
    if (only.length > 0 && !only.includes(container) && !context.profiles?.includes(name)) others.add(name);
    else mayNest ||= nests(config);
  }
  return { profiles: profiles.filter((name) => !others.has(name)), nesting: nesting && mayNest };
}

function nests(profile: Settings): boolean {
  return isTrue(profile['security.nesting']);
}

/** Whether a system container sees the host's own owners on this mount, as on the engine's disks without `shift`. */
export function isUnshiftedMount({ annotations = {} }: SandboxConfig, target: string): boolean {
  return splitList(annotations[UNSHIFTED_ANNOTATION]).some(
    (path) => posix.resolve('/', path) === posix.resolve('/', target),
  );
}

function allowsPod(profile: Settings, { namespace, name }: SandboxConfig): boolean {
  const pod = `${namespace}/${name}`;
  const matches = (entry: string): boolean =>
    entry.endsWith('*') ? pod.startsWith(entry.slice(0, -1)) : entry === pod;
  return splitList(profile[ALLOW_KEY]).some(matches);
}

function splitList(text = ''): string[] {
  return text
    .split(',')
    .map((entry) => entry.trim())
    .filter(Boolean);
}

export function parseBooleanAnnotation(annotations: Labels, name: string): boolean {
  const setting = readSwitch(annotations[name]);
  if (typeof setting === 'boolean') return setting;
  const value = JSON.stringify(annotations[name]);
  throw new LxpodError('invalid', `the annotation ${name} is ${value}, but ${setting.problem}`);
}
