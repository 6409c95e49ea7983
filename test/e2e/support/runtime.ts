// Drives the `Runtime` interface directly, as the CRI server and the pod worker do.
import { randomUUID } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { expect } from 'vitest';
import { pathsFromEnv } from '../../../src/base/host/paths.ts';
import { localNetwork } from '../../../src/runtime/service/local-network.ts';
import { findEngine } from '../../../src/runtime/engine/engine.ts';
import { openImages } from '../../../src/runtime/image/open.ts';
import { openRuntime } from '../../../src/runtime/service/open.ts';
import { CLIENT, ENGINE, eventually, runAsync, scratchDirectory } from './host.ts';
import { leftovers, LIST_INSTANCES } from './leftovers.ts';

/** Opens a scope, with shorthands for tests. `end()` removes its Pods, and fails if the runtime warned of anything. */
export async function testRuntime({ scope = `test-${randomUUID()}`, ...options } = {}) {
  const paths = pathsFromEnv();
  const engine = await findEngine(ENGINE);
  const images = openImages({ paths, engine });
  const warnings = [];
  const onWarning = (error) => warnings.push(error);
  const runtime = await openRuntime({
    scope,
    paths,
    engine,
    images,
    network: localNetwork(paths, { onWarning }),
    onWarning,
    ...options,
  });

  const pod = (config) => {
    return runtime.runSandbox({
      name: 'test',
      namespace: 'default',
      uid: randomUUID(),
      hostname: 'pod',
      logDirectory: scratchDirectory(),
      ...config,
    });
  };
  /** `sh` is a script to run, and `sandbox` one that exists or the configuration of a new one. */
  const create = async ({ sandbox, sh, image = 'busybox', ...config }) => {
    if (!(await images.find(image))) await images.pull(image);
    const { id } = sandbox?.id ? sandbox : await pod(sandbox);
    const name = `c${randomUUID().slice(0, 8)}`;
    return runtime.createContainer(id, {
      name,
      image,
      logPath: `${name}.log`,
      command: sh && ['sh', '-c', sh],
      ...config,
    });
  };
  const start = async (config) => {
    const { id } = await create(config);
    await runtime.startContainer(id);
    return runtime.getContainer(id);
  };
  const ended = async ({ id, logPath }) => {
    await eventually(() => runtime.getContainer(id).state === 'exited', { intervalMs: 10 });
    return { ...runtime.getContainer(id).exit, ...readLog(logPath) };
  };
  const exec = async ({ id }, script, execOptions) => {
    const session = await runtime.exec(id, { command: ['sh', '-c', script], ...execOptions });
    const [stdout, stderr, code] = await Promise.all([text(session.stdout), text(session.stderr), session.exit]);
    return { stdout, stderr, code };
  };
  return {
    runtime,
    scope,
    warnings,
    pod,
    create,
    start,
    ended,
    exec,
    run: async (config) => ended(await start(config)),
    async end() {
      await Promise.all(runtime.listSandboxes().map(({ id }) => runtime.removeSandbox(id)));
      await runtime.close();
      if (warnings.length > 0) throw warnings[0];
    },
  };
}

/**
 * Runs the engine's client. Beside a runtime in this process, `run` can deadlock: it would keep the runtime from writing to
 * a connection that it has just opened, and the engine accepts no other until then.
 */
export const engineClient = (...args) => runAsync(CLIENT, ...args);

export async function stoppedInEngine({ instance }) {
  // The engine lists it as stopped for a moment before liblxc's monitor reports the stop, and the clean-up begins.
  await eventually(
    async () => !new RegExp(`lxc monitor.* ${instance}$`, 'm').test(await runAsync('ps', '-eo', 'args')),
  );
  return eventually(async () => (await engineClient('list', instance, '--format=csv', '--columns=s')) === 'STOPPED\n');
}

/** What a container wrote, from its log. */
export function readLog(path) {
  const streams = { stdout: '', stderr: '' };
  const entries = existsSync(path) ? readFileSync(path, 'utf8') : '';
  for (const [, stream, tag, line] of entries.matchAll(/\S+ (stdout|stderr) ([FP]) ([^\n]*)\n/gy)) {
    streams[stream] += tag === 'F' ? `${line}\n` : line;
  }
  return streams;
}

/** A first process that waits, and ends at once on SIGTERM. */
export const IDLE = 'trap "exit 0" TERM; while :; do sleep 1000 & wait; done';

/** For `afterAll`: waits until the host is back at an earlier `leftovers()`. The kernel removes veths asynchronously. */
export function backTo(before) {
  const check = async () => expect(leftovers({ instanceList: await engineClient(...LIST_INSTANCES) })).toEqual(before);
  return eventually(check, { timeoutMs: 10_000 });
}
