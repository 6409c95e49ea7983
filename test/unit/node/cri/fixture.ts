// A real CRI server and client, over a runtime that only keeps what it is given.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { pino } from 'pino';
import { onTestFinished, vi } from 'vitest';
import { LxpodError } from '../../../../src/base/errors.ts';
import { listenOnPrivateSocket } from '../../../../src/cmd/daemon/private-socket.ts';
import { createCriServer } from '../../../../src/node/cri/server/server.ts';
import { openStreamServer } from '../../../../src/node/cri/server/stream-server.ts';
import { criClient } from '../../../support/cri-client.ts';

export const POD = { metadata: { name: 'web', namespace: 'default', uid: 'u1' } };
export const CONTAINER = { metadata: { name: 'main' }, image: { image: 'busybox' } };

function recordingRuntime() {
  const [sandboxes, containers] = [[], []];
  const keep = (list, item) => (
    list.push({ id: `id${sandboxes.length + containers.length}`, createdAt: 1, ...item }),
    list.at(-1)
  );
  const find = (list) => (id) => {
    const found = list.find((each) => each.id === id);
    if (found) return found;
    throw new LxpodError('not-found', `there is no ${id}`);
  };
  return {
    listSandboxes: () => sandboxes,
    listContainers: () => containers,
    getSandbox: find(sandboxes),
    getContainer: find(containers),
    runSandbox: async (config) => keep(sandboxes, { config, ready: true, ips: [] }),
    createContainer: async (sandboxId, config) => keep(containers, { sandboxId, config, state: 'running' }),
    updateContainerResources: vi.fn(),
  };
}

export async function criServer(overrides = {}) {
  const directory = mkdtempSync(`${tmpdir()}/cri-`);
  const runtime = { ...recordingRuntime(), ...overrides };
  const entries = [];
  const log = pino({ level: 'trace' }, { write: (line) => entries.push(line) });
  const streams = await openStreamServer({ listen: { host: '127.0.0.1', port: 0 }, onWarning: () => {} });
  const backend = { name: 'lxpod', streams, runtime: () => runtime, images: () => runtime.images };
  const server = createCriServer(backend, log);
  const listener = await listenOnPrivateSocket(`${directory}/cri.sock`, (socket) => server.accept(socket), vi.fn());
  const cri = criClient(`${directory}/cri.sock`);
  onTestFinished(async () => {
    cri.close();
    await Promise.all([listener.close(), server.close(0), streams.close()]);
    rmSync(directory, { recursive: true });
  });

  /** Makes a container, and returns the runtime's view of it. */
  async function container(config, pod) {
    const { podSandboxId } = await cri.runPodSandbox({ config: { ...POD, ...pod } });
    const { containerId } = await cri.createContainer({ podSandboxId, config: { ...CONTAINER, ...config } });
    return runtime.getContainer(containerId);
  }
  return { cri, runtime, server, entries, container };
}
