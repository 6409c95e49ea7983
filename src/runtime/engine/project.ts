// A project has instances of its own. Its `features.*` keys say whether it has its own images, profiles and volumes too,
// or shares those of `default`. The API hides that difference, but the names on disk show it.
import { LxpodError } from '../../base/errors.ts';
import { DEFAULT_PROJECT } from './discover.ts';
import type { Engine } from './engine.ts';

type ProjectConfig = Readonly<Record<string, string | undefined>>;

/** What a restricted project must allow. Every container has `raw.lxc`, and OCI containers have no user namespace. */
const NEEDED_IF_RESTRICTED = ['restricted.containers.lowlevel', 'restricted.containers.privilege'];

/** Returns undefined if the project doesn't exist. */
export async function findProject(engine: Engine): Promise<ProjectConfig | undefined> {
  return (await engine.find<{ config: ProjectConfig }>(`/1.0/projects/${encodeURIComponent(engine.project)}`))?.config;
}

export async function listProjects(engine: Engine): Promise<string[]> {
  return (await engine.call<{ name: string }[]>('GET', '/1.0/projects?recursion=1')).map(({ name }) => name);
}

/** Throws unless lxpod can run containers in the engine's project. */
export async function checkProject(engine: Engine): Promise<void> {
  const { project, title, client } = engine;
  // The name becomes a word of a hook's command.
  if (!/^[A-Za-z0-9][A-Za-z0-9.-]*$/.test(project)) {
    const message = `the project's name ${JSON.stringify(project)} may have only letters, digits, dots and hyphens`;
    throw new LxpodError('invalid', message);
  }
  const config = await getProject(engine);
  const missing = NEEDED_IF_RESTRICTED.filter((key) => isTrue(config.restricted) && config[key] !== 'allow');
  if (missing.length === 0) return;
  throw new LxpodError('invalid', `${title}'s project ${project} is too restricted for lxpod's containers`, {
    hint: `\`${client} project set ${project} ${missing.map((key) => `${key}=allow`).join(' ')}\` allows them.`,
  });
}

/** Returns the project that holds the custom volumes which the engine's project sees. */
export function volumeProject(engine: Engine): Promise<string> {
  return projectFor(engine, 'features.storage.volumes');
}

/** Returns the project that holds the profiles which the engine's project sees. */
export function profileProject(engine: Engine): Promise<string> {
  return projectFor(engine, 'features.profiles');
}

async function projectFor(engine: Engine, feature: string): Promise<string> {
  const { project } = engine;
  if (project === DEFAULT_PROJECT) return project;
  return isTrue((await getProject(engine))[feature]) ? project : DEFAULT_PROJECT;
}

async function getProject(engine: Engine): Promise<ProjectConfig> {
  const config = await findProject(engine);
  if (config) return config;
  const { project, title, client } = engine;
  throw new LxpodError('invalid', `${title} has no project ${project}`, {
    hint: `\`${client} project create ${project}\` makes it, and LXPOD_ENGINE_PROJECT chooses another.`,
  });
}

/** Reads a boolean key as the engines do. */
export function isTrue(value = ''): boolean {
  return /^(true|yes|on|1)$/i.test(value);
}
