import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, statSync } from 'node:fs';
import { criClient } from '../../support/cri-client.ts';
import { eventually, scratchDirectory } from './host.ts';

/** Starts `lxpod serve` or `lxe`, and returns once it listens. `cri` is a client for it, and `log` what it has said. */
export async function startCriDaemon(command = ['lxpod', 'serve'], { socket = '/run/lxpod.sock', env } = {}) {
  // A daemon that was killed has left its socket behind.
  const stale = statSync(socket, { throwIfNoEntry: false })?.ino;
  const child = spawn(command[0], command.slice(1), {
    env: { ...process.env, ...env },
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  const ended = once(child, 'exit');
  const daemon = {
    child,
    log: '',
    stop: async (signal = 'SIGTERM') => {
      daemon.cri.close();
      child.kill(signal);
      return (await ended)[0];
    },
  };
  child.stderr.setEncoding('utf8').on('data', (text) => (daemon.log += text));
  await once(child, 'spawn');
  await eventually(() => child.exitCode !== null || (existsSync(socket) && statSync(socket).ino !== stale));
  if (child.exitCode !== null) throw new Error(`${command.join(' ')} has ended: ${daemon.log}`);
  return Object.assign(daemon, { cri: criClient(socket) });
}

/** The runtime's conditions that don't hold, by type, each with its message. */
export async function problems(cri) {
  const { conditions } = (await cri.status()).status;
  return Object.fromEntries(conditions.filter(({ status }) => !status).map(({ type, message }) => [type, message]));
}

export const IDLE = ['sh', '-c', 'trap exit TERM; sleep 1000 & wait'];

/** Runs a Pod of one container, as kubelet would. `container` and `pod` add to CRI's two configurations. */
export async function runCriPod(cri, { image = 'busybox', pod, ...container } = {}) {
  const logDirectory = scratchDirectory();
  const linux = { securityContext: { namespaceOptions: { pid: 1 } } };
  const metadata = { name: 'test', namespace: 'default', uid: randomUUID() };
  const { imageRef } = await cri.pullImage({ image: { image } });
  const { podSandboxId } = await cri.runPodSandbox({ config: { metadata, logDirectory, linux, ...pod } });
  const config = {
    metadata: { name: 'main' },
    image: { image: imageRef },
    command: IDLE,
    logPath: 'log',
    ...container,
  };
  const { containerId } = await cri.createContainer({ podSandboxId, config });
  await cri.startContainer({ containerId });
  const { ip } = (await cri.podSandboxStatus({ podSandboxId })).status.network;
  return { podSandboxId, containerId, ip, logFile: `${logDirectory}/log` };
}

/** The output of a shell script in a container. It throws if the script fails. */
export async function shellIn(cri, { containerId }, script) {
  const { stdout, stderr, exitCode } = await cri.execSync({ containerId, cmd: ['sh', '-c', script] });
  if (exitCode !== 0) throw new Error(`${script} exited with ${exitCode}: ${Buffer.from(stderr).toString()}`);
  return Buffer.from(stdout).toString().trim();
}

export async function removeCriPods(cri) {
  const { items } = await cri.listPodSandbox();
  await Promise.all(items.map(({ id }) => cri.removePodSandbox({ podSandboxId: id })));
}
