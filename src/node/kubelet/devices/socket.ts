// The socket at which device plugins register. Its path is kubelet's, so a real kubelet on this host comes first.
//
// lxpod listens on `lxpod.sock`, and makes `kubelet.sock` a hard link to it. A link never replaces a file, and shows
// whose the socket is, even after a crash. A kubelet that starts later deletes both, and then has the directory.
import { once } from 'node:events';
import { existsSync, lstatSync } from 'node:fs';
import { chmod, link, mkdir, readdir, rm } from 'node:fs/promises';
import { createServer, type Server, type Socket } from 'node:net';
import { dirname, join } from 'node:path';
import { LxpodError } from '../../../base/errors.ts';
import { removeIfEmpty } from '../../../base/host/files.ts';
import { isDeadSocket } from '../../../base/host/unix-socket.ts';

export const PLUGIN_DIRECTORY = '/var/lib/kubelet/device-plugins';

export class RegistrationSocket {
  readonly directory: string;
  readonly #public: string;
  readonly #own: string;
  #server: Server | undefined;
  /** Set for good, as a kubelet that has stopped may only be restarting. */
  #hasMetKubelet = false;

  constructor(directory = PLUGIN_DIRECTORY) {
    this.directory = directory;
    this.#public = join(directory, 'kubelet.sock');
    this.#own = join(directory, 'lxpod.sock');
  }

  get isOpen(): boolean {
    return this.#server !== undefined;
  }

  /** Whether plugins that connect to `kubelet.sock` reach lxpod's socket. */
  get isLinked(): boolean {
    const [a, b] = [this.#own, this.#public].map((path) => lstatSync(path, { throwIfNoEntry: false })?.ino);
    return a !== undefined && a === b;
  }

  /** Returns the topmost directory that it had to create. Throws `exists` if the directory is a kubelet's. */
  async open(onConnection: (socket: Socket) => void, onError: (error: unknown) => void): Promise<string | undefined> {
    for (const path of [this.#public, this.#own])
      this.#hasMetKubelet ||= existsSync(path) && !(await isDeadSocket(path));
    if (this.#hasMetKubelet) throw new LxpodError('exists', `another program, such as kubelet, has ${this.#public}`);
    const checkpoint = join(this.directory, 'kubelet_internal_checkpoint');
    if (existsSync(checkpoint))
      throw new LxpodError('exists', `the plugins are kubelet's. If this host has none any more, delete ${checkpoint}`);

    const created = await mkdir(this.directory, { recursive: true, mode: 0o750 });
    // A plugin takes the deletion of its socket as the signal to register again.
    for (const entry of await readdir(this.directory, { withFileTypes: true }))
      if (entry.isSocket()) await rm(join(this.directory, entry.name), { force: true });
    const server = createServer(onConnection);
    try {
      await once(server.listen(this.#own), 'listening');
      await chmod(this.#own, 0o600);
      await link(this.#own, this.#public);
    } catch (error) {
      server.close();
      throw error;
    }
    this.#server = server.on('error', onError);
    return created;
  }

  async close(): Promise<void> {
    if (this.isOpen && this.isLinked) await rm(this.#public, { force: true });
    this.#server?.close();
    this.#server = undefined;
  }

  /** Removes the sockets of a daemon that was killed, and the directories up to `createdDirectory` if they are empty. */
  async removeLeftovers(createdDirectory?: string): Promise<void> {
    if (await isDeadSocket(this.#own)) {
      if (this.isLinked) await rm(this.#public);
      await rm(this.#own);
    }
    for (let path = this.directory; createdDirectory && path.startsWith(createdDirectory); path = dirname(path))
      await removeIfEmpty(path);
  }
}
