import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorMessage, LxpodError } from '../../../base/errors.ts';
import { makeTraversableDirectory, readSmallFile } from '../../../base/host/files.ts';
import { removeTree } from '../../../base/host/mounts.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { withLock } from '../../../base/state/lock.ts';
import { localNetwork } from '../../../runtime/service/local-network.ts';
import type { Engine } from '../../../runtime/engine/engine.ts';
import type { Images, OciImage } from '../../../runtime/images.ts';
import type { Runtime } from '../../../runtime/runtime.ts';
import { openRuntime } from '../../../runtime/service/open.ts';
import { type DoctorResult, fail, ok, warn } from './result.ts';

const EXIT_CODE = 42;
const GREETING = 'hello from lxpod';
const TIMEOUT_MS = 60_000;

/** Runs a Pod, and checks its output and exit code. The Pod mounts the host's own shell, so it needs no registry. */
export function selfTest(paths: Paths, engine: Engine): Promise<DoctorResult> {
  return withLock(join(paths.run, 'doctor.lock'), {}, async () => {
    const directory = join(paths.state, 'doctor-self-test');
    const warnings: string[] = [];
    const onWarning = (error: unknown): void => void warnings.push(errorMessage(error));
    const runtime = await openRuntime({
      scope: 'doctor',
      paths,
      engine,
      images: emptyImageService(join(directory, 'layer')),
      network: localNetwork(paths, { onWarning }),
      onWarning,
    });
    const clear = async (): Promise<void> => {
      for (const { id } of runtime.listSandboxes()) await runtime.removeSandbox(id);
      await removeTree(directory);
    };
    try {
      // A self-test that was killed has left its Pod behind.
      await clear();
      await makeTraversableDirectory(join(directory, 'layer'));
      const result = await runShell(runtime, directory);
      return result.status === 'ok' && warnings.length > 0 ? warn(warnings.join('\n')) : result;
    } finally {
      await clear().finally(() => runtime.close());
    }
  });
}

async function runShell(runtime: Runtime, logDirectory: string): Promise<DoctorResult> {
  const startedAt = performance.now();
  const sandbox = await runtime.runSandbox({ name: 'doctor', namespace: 'lxpod', uid: 'doctor', logDirectory });
  const directories = ['/usr', '/bin', '/lib', '/lib64'].filter((path) => existsSync(path));
  const { id } = await runtime.createContainer(sandbox.id, {
    name: 'self-test',
    image: 'empty',
    command: ['/bin/sh', '-c', `echo ${GREETING}; exit ${EXIT_CODE}`],
    mounts: directories.map((path) => ({ source: path, target: path, readOnly: true })),
    security: { user: 65534, seccomp: 'default', noNewPrivileges: true },
    logPath: 'log',
  });
  await runtime.startContainer(id);
  while (!runtime.getContainer(id).exit && performance.now() - startedAt < TIMEOUT_MS) await sleep(10);

  const { exit } = runtime.getContainer(id);
  const log = readSmallFile(join(logDirectory, 'log')) ?? '';
  if (!exit) return fail(`the container did not end within ${TIMEOUT_MS / 1000} s`);
  if (exit.code !== EXIT_CODE) {
    return fail(`the container's exit code was read as ${exit.code}, not ${EXIT_CODE}: ${exit.message ?? log}`.trim());
  }
  if (!log.includes(GREETING)) return fail("the container's output did not reach its log");
  const took = Math.round(performance.now() - startedAt);
  return ok(`a Pod ran at ${sandbox.ips.join(' ')} in ${took} ms, and gave its output and exit code`);
}

/** An image service that has a single, empty image. */
function emptyImageService(layer: string): Images {
  const id = `sha256:${'0'.repeat(64)}`;
  const image: OciImage = {
    kind: 'oci',
    id,
    tags: [],
    digests: [],
    bytes: 1,
    layers: [layer],
    entrypoint: [],
    cmd: [],
    env: [],
  };
  const found = (): Promise<OciImage> => Promise.resolve(image);
  const unused = (): Promise<never> => Promise.reject(new LxpodError('unsupported', 'the self-test has a fixed image'));
  return {
    find: found,
    lease: found,
    release: () => Promise.resolve(),
    listLeases: () => Promise.resolve([]),
    isLeased: unused,
    mayBeSystem: unused,
    pull: unused,
    list: unused,
    remove: unused,
    usage: unused,
    import: unused,
    untag: unused,
    listAliased: unused,
  };
}
