// Life cycles of a Pod, from its creation to its removal, with the checks that must hold along the way.
import { chmodSync, existsSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { scratchDirectory } from '../e2e/support/host.ts';
import { configMap, IDLE, mounts, pod, shell } from '../e2e/support/pods.ts';
import { eventuallySlow } from './node.ts';

/** Every command first appends its name to a file here, which counts its runs independently of lxpod. */
const LEDGER = scratchDirectory();
chmodSync(LEDGER, 0o777);

export const runsOf = (name) =>
  existsSync(`${LEDGER}/${name}`) ? readFileSync(`${LEDGER}/${name}`, 'utf8').split('\n').filter(Boolean) : [];

/** A container that appends its name to the ledger, and then runs `script`. */
export function ledgerContainer(podName, script, { name = 'main', volumeMounts = [], ...more } = {}) {
  const all = [...mounts('ledger').volumeMounts, ...volumeMounts];
  return shell(`echo ${name} >>/ledger/${podName}; ${script}`, { name, volumeMounts: all, ...more });
}

export function ledgerPod(name, containers, { volumes = [], ...spec } = {}) {
  return pod(name, containers, {
    terminationGracePeriodSeconds: 2,
    volumes: [{ name: 'ledger', hostPath: { path: LEDGER } }, ...volumes],
    ...spec,
  });
}

export const SERVE = `trap exit TERM; ${IDLE}`;
export const counted = (lines) => Array.from({ length: lines }, (_, at) => `${at + 1}\n`).join('');

/** Retries until the API answers. An error that no fault explains, such as a 404, is thrown. */
export async function retryUntilAnswered(request) {
  const isPassing = (error) =>
    ['unavailable', 'ECONNRESET'].includes(error.code) || error.status?.code >= 500 || !error.status;
  const { value, refusal } = await eventuallySlow(() =>
    request().then(
      (result) => ({ value: result }),
      (error) => (isPassing(error) ? Promise.reject(error) : { refusal: error }),
    ),
  );
  if (refusal) throw refusal;
  return value;
}

/** Ignores an error code, because an earlier try may have succeeded and lost its response with the daemon. */
const ignoring = (code) => (error) => (error.code === code ? undefined : Promise.reject(error));
export const create = (resource, object) => retryUntilAnswered(() => resource.create(object)).catch(ignoring('exists'));
export const remove = (resource, name) => retryUntilAnswered(() => resource.delete(name)).catch(ignoring('not-found'));

/** Waits until the Pod's status passes `check`, and returns it, with the status of the container `main` as `main`. */
export async function statusOf(node, name, check) {
  let status;
  await eventuallySlow(async () => {
    status = (await retryUntilAnswered(() => node.pods.get(name)).catch(ignoring('not-found')))?.status;
    if (!status) return true;
    status.main = status.containerStatuses?.find((each) => each.name === 'main');
    if (check(status)) return true;
    throw new Error(`${name} is stuck at ${JSON.stringify(status)}`);
  });
  if (!status) throw new Error(`the Pod ${name} was acknowledged, and is lost`);
  return status;
}

export const hasEnded = ({ phase }) => ['Succeeded', 'Failed'].includes(phase);
export const isRunning = ({ main }) => main?.state.running;

export async function removePod(node, name) {
  await remove(node.pods, name);
  await eventuallySlow(async () => expect(await node.pods.get(name).catch(ignoring('not-found'))).toBeUndefined());
}

/** Runs a Pod to its end, and checks its exit code, its log and which commands ran. */
async function runToEnd({ node, name, random, lostOutput }, { runs = ['main'], first = '', container, spec }) {
  const [code, lines] = [random.pick([0, 0, 1, 7, 42, 143]), 1 + random.below(40)];
  const exit = spec?.restartPolicy === 'OnFailure' ? 0 : code;
  const pause = random.pick([0, 0, 5000, 20_000]);
  const script = `${first}for i in $(seq ${lines}); do echo $i; usleep ${pause}; done; exit ${exit}`;
  await create(node.pods, ledgerPod(name, ledgerContainer(name, script, container), spec));
  const { phase, main } = await statusOf(node, name, hasEnded);
  expect({ phase, ...main.state.terminated, runs: runsOf(name).sort() }).toMatchObject({
    phase: exit === 0 ? 'Succeeded' : 'Failed',
    exitCode: exit,
    runs,
  });
  // While the daemon is down, kubelet returns an error message in place of the log.
  const log = await eventuallySlow(async () => {
    const text = await node.logOf(name);
    expect(text).not.toMatch(/^unable to retrieve|rpc error/);
    return { text };
  });
  if (!lostOutput()) expect(log.text).toBe(counted(lines));
}

export const LIVES = {
  job: (life) => runToEnd(life, {}),

  init: (life) =>
    runToEnd(life, {
      runs: ['main', 'setup'],
      spec: { initContainers: [ledgerContainer(life.name, 'true', { name: 'setup' })] },
    }),

  retry: (life) =>
    runToEnd(life, {
      runs: ['main', 'main'],
      first: `[ $(wc -l </ledger/${life.name}) -gt 1 ] || exit 1; `,
      spec: { restartPolicy: 'OnFailure' },
    }),

  port: (life) => runToEnd(life, { container: { ports: [{ containerPort: 80, hostPort: 20_000 + life.number }] } }),

  async volumes(life) {
    const { node, name } = life;
    await create(node.configMaps, configMap(name, { name }));
    const volumes = [
      { name: 'settings', configMap: { name } },
      { name: 'memory', emptyDir: { medium: 'Memory' } },
    ];
    const first = `grep -q ${name} /settings/name && touch /memory/file || exit 99; `;
    await runToEnd(life, { first, container: mounts('settings', 'memory'), spec: { volumes } });
    expect((await retryUntilAnswered(() => node.configMaps.get(name))).data).toEqual({ name });
    await remove(node.configMaps, name);
  },

  async server({ node, name }) {
    const readinessProbe = { exec: { command: ['true'] }, periodSeconds: 1, timeoutSeconds: 30 };
    await create(
      node.pods,
      ledgerPod(name, ledgerContainer(name, SERVE, { readinessProbe }), { restartPolicy: 'Always' }),
    );
    await statusOf(node, name, ({ main }) => main?.ready);
    await eventuallySlow(() => runsOf(name).length);
    await removePod(node, name);
    expect(runsOf(name)).toEqual(['main']);
  },

  /** A Pod that is deleted at a random point during its start. */
  async cut({ node, name, random }) {
    await create(node.pods, ledgerPod(name, ledgerContainer(name, SERVE)));
    await sleep(random.below(node.kubelet ? 2000 : 500));
    await removePod(node, name);
    expect(runsOf(name).length).toBeLessThan(2);
  },
};
