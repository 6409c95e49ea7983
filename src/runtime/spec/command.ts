import { isBinary } from '../../base/byte-string.ts';
import { errorMessage, LxpodError } from '../../base/errors.ts';
import type { ContainerConfig } from '../config.ts';
import type { Image, OciImage } from '../images.ts';
import type { Command } from '../store/records.ts';
import { findSignal, parseSignal } from './signals.ts';

/** For a system image, these variables carry cloud-init's data, and are left out of the environment. */
const CLOUD_INIT_NAMES: readonly string[] = ['user-data', 'meta-data', 'network-config'];

const DEFAULT_PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';
const SYSTEM_DEFAULTS = { entrypoint: ['/sbin/init'], cmd: [], env: ['container=lxc'] };

/** Merges the container's configuration with its image's defaults, by Kubernetes' rules for `command` and `args`. */
export function resolveCommand(config: ContainerConfig, image: Image, hostname: string): Command {
  const { command = [], args = [], security = {} } = config;
  const defaults: Pick<OciImage, 'entrypoint' | 'cmd' | 'env' | 'workingDir' | 'user' | 'stopSignal'> =
    image.kind === 'oci' ? image : SYSTEM_DEFAULTS;
  const boots = image.kind === 'system' && command.length === 0;
  // `ENTRYPOINT [""]` is how an image clears the entry point of its base.
  const entrypoint = defaults.entrypoint.length === 1 && !defaults.entrypoint[0] ? [] : defaults.entrypoint;
  const argv = command.length > 0 ? [...command, ...args] : [...entrypoint, ...(args.length > 0 ? args : defaults.cmd)];
  if (!argv[0]) throw new LxpodError('invalid', 'no command specified: neither the container nor its image has one');

  const variables = new Map([
    ['PATH', DEFAULT_PATH],
    ['HOSTNAME', hostname],
  ]);
  if (config.tty) variables.set('TERM', 'xterm');
  for (const [, name = '', value] of defaults.env.map((entry) => /^([^=]+)(?:=(.*))?$/s.exec(entry) ?? [])) {
    // A name with no `=` unsets the variable.
    if (value === undefined) variables.delete(name);
    else variables.set(name, value);
  }
  for (const { name, value } of config.env ?? []) {
    if (!/^[^=\0]+$/.test(name))
      throw new LxpodError('invalid', `${JSON.stringify(name)} cannot be the name of a variable`);
    if (value.includes('\0')) throw new LxpodError('invalid', `the variable ${name} holds a NUL character`);
    if (image.kind === 'oci' || !CLOUD_INIT_NAMES.includes(name)) variables.set(name, value);
    else if (isBinary(value)) throw new LxpodError('invalid', `cloud-init's ${name} must be UTF-8 text`);
  }

  const [imageUser = ''] = defaults.user?.split(':') ?? [];
  const requestedUser = security.user ?? (security.group === undefined ? undefined : imageUser || 0);
  const user =
    requestedUser === undefined
      ? (defaults.user ?? '')
      : [requestedUser, security.group].filter((part) => part !== undefined).join(':');
  if (boots && !/^(0|root)?(:|$)/.test(user)) {
    throw new LxpodError('unsupported', `a system image's init must run as root, not as the user ${user}`, {
      hint: 'Leave out runAsUser, or give the container a command.',
    });
  }

  // An image runs even if it names a signal that Linux doesn't have.
  const imageSignal = findSignal(defaults.stopSignal ?? '') ? defaults.stopSignal : undefined;
  const stopSignal = config.stopSignal || imageSignal || (boots ? undefined : 'SIGTERM');
  if (stopSignal) parseSignal(stopSignal);
  return {
    argv,
    env: [...variables].map(([name, value]) => `${name}=${value}`),
    workingDir: config.workingDir || defaults.workingDir || '/',
    user,
    stopSignal,
    boots,
  };
}

/** The engine parses cloud-init's data, but doesn't say what its errors are about. Returns any other error as it is. */
export function explainYamlError(error: unknown, { env = [] }: ContainerConfig): unknown {
  const problem = /\byaml: (.*)/s.exec(errorMessage(error))?.[1];
  const names = ['user-data', 'network-config'].filter((each) => env.some(({ name }) => name === each));
  if (!problem || names.length === 0) return error;
  // The parser quotes values, which may come from a Secret.
  const reason = problem.replace(/ `[^`]*`/g, '').replace(/\s+/g, ' ');
  return new LxpodError('invalid', `the variable ${names.join(' or ')} is not valid YAML for cloud-init: ${reason}`);
}

/** Adds a variable, unless it already has a value that isn't empty. */
export function withDefaultEnv(env: readonly string[], name: string, value: string): readonly string[] {
  const others = env.filter((entry) => entry !== `${name}=`);
  return others.some((entry) => entry.startsWith(`${name}=`)) ? env : [...others, `${name}=${value}`];
}
