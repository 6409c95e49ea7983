// Mirrors a Pod's logs to where log collectors look for them:
//
//   /var/log/pods/NAMESPACE_POD_UID/CONTAINER/ATTEMPT.log    written and rotated by the shim
//   /var/log/containers/POD_NAMESPACE_CONTAINER-ID.log       a symlink to that
//
// lxpod never reads these files. A real kubelet on the same host removes every directory there whose Pod it doesn't know.
import { chmod, mkdir, readlink, rm, symlink } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { ignoring } from '../../../base/errors.ts';
import { listDirectory } from '../../../base/host/files.ts';
import type { Container } from '../../../runtime/runtime.ts';
import type { StoredPod } from '../../pod/spec.ts';
import { removeLog } from './files.ts';

type PodName = Pick<StoredPod['metadata'], 'name' | 'namespace' | 'uid'>;

const MAX_FILE_NAME = 255;

export class LogMirror {
  /** A symlink in the Pod's own directory that names its directory in /var/log/pods, and so marks that as lxpod's. */
  readonly #marker: string;
  readonly #pods: string;
  readonly #links: string;

  constructor(podDirectory: string, root = '/var/log') {
    this.#marker = join(podDirectory, 'log-mirror');
    this.#pods = join(root, 'pods');
    this.#links = join(root, 'containers');
  }

  /** Returns the path for a container's `logMirrorPath`. */
  pathOf(pod: PodName, { name, attempt }: { name: string; attempt: number }): string {
    const directory = `${`${pod.namespace}_${pod.name}`.slice(0, MAX_FILE_NAME - pod.uid.length - 1)}_${pod.uid}`;
    return join(this.#pods, directory, name, `${attempt}.log`);
  }

  /** Creates the directories and the link of a container that has yet to start. They get kubelet's modes. */
  async add(pod: PodName, { id, config }: Pick<Container, 'id' | 'config'>): Promise<void> {
    const { name, logMirrorPath: path } = config;
    if (!path) return;
    const podDirectory = dirname(dirname(path));
    await makeDirectory(this.#pods, 0o750);
    await symlink(podDirectory, this.#marker).catch(ignoring('EEXIST'));
    for (const directory of [podDirectory, dirname(path), this.#links]) await makeDirectory(directory, 0o755);
    await symlink(path, this.#linkOf(pod, name, id)).catch(ignoring('EEXIST'));
  }

  async remove(pod: PodName, { id, config }: Pick<Container, 'id' | 'config'>): Promise<void> {
    if (!config.logMirrorPath) return;
    await rm(this.#linkOf(pod, config.name, id), { force: true });
    await removeLog(config.logMirrorPath);
  }

  /** Removes all of the Pod's files. It needs no record of the Pod or of its containers. */
  async removeAll(): Promise<void> {
    const directory = await readlink(this.#marker).catch(ignoring('ENOENT'));
    if (!directory) return;
    const [, podName = ''] = basename(directory).split('_');
    for (const name of (await listDirectory(this.#links)).filter((each) => each.startsWith(podName))) {
      const target = await readlink(join(this.#links, name)).catch(ignoring('ENOENT', 'EINVAL'));
      if (target?.startsWith(`${directory}/`)) await rm(join(this.#links, name), { force: true });
    }
    await rm(directory, { recursive: true, force: true });
  }

  /** Kubelet cuts a name that is too long in the same way. */
  #linkOf(pod: PodName, container: string, id: string): string {
    const name = `${pod.name}_${pod.namespace}_${container}-${id}`;
    return join(this.#links, `${name.slice(0, MAX_FILE_NAME - '.log'.length)}.log`);
  }
}

/** Gives a new directory its mode whatever the umask, and leaves an existing one as it is. */
async function makeDirectory(path: string, mode: number): Promise<void> {
  if (await mkdir(path, { recursive: true, mode })) await chmod(path, mode);
}
