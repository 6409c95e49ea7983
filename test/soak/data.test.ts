// Runs random commands, kills and engine commands on PVCs and kept roots. Data may only go when a command names it.
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { getProcessId, isAlive } from '../../src/base/host/process.ts';
import { unixTransport } from '../../src/client/transport.ts';
import { PODS } from '../../src/kube/types/core.ts';
import { CLIENT, eventually, run, runAsync, scratchDirectory } from '../e2e/support/host.ts';
import { lxpod, manifestFile, startLxpod, succeed } from '../e2e/support/lxpod.ts';
import { pod, shell } from '../e2e/support/pods.ts';
import { importSmallSystem, packSmallSystem, SMALL_SYSTEM } from '../e2e/support/small-system.ts';
import { DataModel } from './data-model.ts';
import { CLAIM_SPEC, object, objectsOf, OTHER_SYSTEM, dataLocations, SUBJECTS } from './data-subjects.ts';
import { apiOf, eventuallySlow } from './node.ts';
import { randomFor } from '../support/random.ts';
import { KUBELET, SEED, STEPS } from './settings.ts';

const STATE = '/var/lib/lxpod';
const { below, pick } = randomFor(SEED, 'data');
const { client } = apiOf(unixTransport('/run/lxpod/api.sock'));
const model = new DataModel(client);
/** The steps so far, for the message of a failure. */
const history = [];

/** Runs a command that may be refused, because no command waits for the previous one to take effect. */
async function command({ namespace }, ...args) {
  const { status, stderr } = await lxpod(['-n', namespace, ...args]);
  history.push(`  lxpod -n ${namespace} ${args.join(' ')}: ${status === 0 ? 'done' : stderr.split('\n')[0]}`);
}
const engine = (...args) =>
  runAsync(CLIENT, ...args).then(
    () => history.push(`  ${CLIENT} ${args.join(' ')}`),
    () => {},
  );
const WORKLOADS = SUBJECTS.filter(({ kind }) => kind !== 'Pod');
const orWorkload = (subject) => (subject.kind === 'Pod' ? pick(WORKLOADS) : subject);
const whole = ({ kind, name }) => `${kind.toLowerCase()}/${name}`;
const fileOf = (subject, variant) => manifestFile(...objectsOf(subject, variant));
const anyVariant = () => ({ version: below(3), replicas: below(3), image: pick([SMALL_SYSTEM, OTHER_SYSTEM]) });
const instancesOf = ({ name }) =>
  run(CLIENT, 'list', `^${name}`, '--format=csv', '--columns=n').split('\n').filter(Boolean);

async function killDaemon(whileDown) {
  const daemon = getProcessId(Number(readFileSync('/run/lxpod/daemon.lock', 'utf8')));
  process.kill(daemon.pid, 'SIGKILL');
  await eventually(() => !isAlive(daemon));
  await whileDown?.();
  await eventuallySlow(() => succeed('get', 'nodes'));
}

/** Runs `lxpod run`, and interrupts or kills it if it has not ended after a while. */
async function runFor({ namespace }, objects) {
  const [delay, signal] = [below(2500), pick(['SIGINT', 'SIGINT', 'SIGKILL'])];
  const placed = objects.map((each) =>
    each.kind === 'Namespace' ? each : { ...each, metadata: { ...each.metadata, namespace } },
  );
  const running = startLxpod(['run', manifestFile(...placed)]);
  await Promise.race([running.ended, sleep(delay)]);
  running.kill(signal);
  const { stderr } = await running.ended;
  history.push(`  lxpod run, ${signal} after ${delay} ms: ${stderr.split('\n')[0]}`);
}

/** These changes delete no data, so the daemon may be killed in the middle of any of them. */
const CHANGES = {
  apply: (subject) => command(subject, 'apply', '-f', fileOf(subject)),
  edit: (subject) => command(subject, 'apply', '--force', '-f', fileOf(subject, anyVariant())),
  scale: (subject, chosen = orWorkload(subject)) => command(chosen, 'scale', whole(chosen), `--replicas=${below(3)}`),
  restart: (subject, chosen = orWorkload(subject)) => command(chosen, 'rollout', 'restart', whole(chosen)),
  'delete Pods': (subject) =>
    command(subject, 'delete', 'pods', '-l', `app=${subject.name}`, '--wait=false', ...pick([[], ['--force']])),
  'end the container': (subject) => command(subject, 'exec', pick(dataLocations(subject)).target, '--', 'kill', '1'),
  snapshot: (subject) => command(subject, 'snapshot', 'create', `pvc/${pick(dataLocations(subject)).claim}`),
};

const STEPS_BY_NAME = {
  ...CHANGES,
  async 'delete the workload'(subject) {
    const exists = async () => (await lxpod(['-n', subject.namespace, 'get', whole(subject)])).status === 0;
    if (subject.ownsClaims && (await exists()))
      await model.name(
        subject.namespace,
        dataLocations(subject).map(({ claim }) => claim),
      );
    await command(subject, 'delete', whole(subject), '--wait=false');
  },
  async 'delete a claim'(subject) {
    const { claim } = pick(dataLocations(subject));
    await model.name(subject.namespace, [claim]);
    await command(subject, 'delete', `pvc/${claim}`, '--wait=false');
    await CHANGES['delete Pods'](subject);
  },
  async 'delete the Namespace, or back it up'(subject) {
    if (below(4) > 0) return command(subject, 'backup', `${scratchDirectory()}/backup.tar`);
    await model.name(subject.namespace);
    await command(subject, 'delete', 'namespace', subject.namespace, '--wait=false');
  },
  // The run finds the PVCs that the workload has left. The apply adopts whatever a killed run has created.
  async 'run the workload'(subject) {
    if (!subject.ownsClaims) await command(subject, 'delete', whole(subject));
    await runFor(
      subject,
      objectsOf(subject).filter(({ kind }) => kind !== 'PersistentVolumeClaim'),
    );
    await CHANGES.apply(subject);
  },
  'run beside it': (subject) =>
    runFor(subject, [
      object('v1', 'Namespace', subject.namespace),
      object('v1', 'PersistentVolumeClaim', 'of-run', CLAIM_SPEC),
      pod('of-run', shell('true', { volumeMounts: [{ name: 'v', mountPath: '/v' }] }), {
        volumes: [{ name: 'v', persistentVolumeClaim: { claimName: 'of-run' } }],
      }),
    ]),
  async 'kill the daemon during a command'(subject) {
    const [change, delay] = [pick(Object.values(CHANGES)), below(1200)];
    await Promise.all([change(subject), sleep(delay).then(() => killDaemon())]);
  },
  'empty the records of containers': () =>
    killDaemon(() => {
      const directory = `${STATE}/runtime/local/${pick(['containers', 'sandboxes'])}`;
      for (const id of readdirSync(directory).slice(0, 2)) writeFileSync(`${directory}/${id}/record.json`, '');
    }),
  'lose the store, and recover': () =>
    killDaemon(async () => {
      rmSync(`${STATE}/api/objects.mdb`);
      await succeed('recover');
      model.forgetNamed();
    }),
  async 'stop and delete instances'(subject) {
    for (const name of instancesOf(subject)) {
      await engine('stop', '--force', name);
      await engine('delete', name);
    }
  },
  async 'delete volumes'() {
    const names = run(CLIENT, 'storage', 'volume', 'list', 'default', '--format=csv').match(
      /(?<=^custom,)pvc-[\w-]+(?=,)/gm,
    );
    await Promise.all((names ?? []).map((name) => engine('storage', 'volume', 'delete', 'default', name)));
  },
  async "move the image's alias"() {
    const { file } = packSmallSystem({ created: history.length + 2 });
    await engine('image', 'delete', 'other');
    await engine('image', 'import', file, '--alias', 'other');
  },
};

/** Returns whether all its Pods are ready within a few seconds. Replacing a Pod avoids waiting for its back-off. */
async function becomesReady(subject) {
  const pods = client.resource(PODS, subject.namespace);
  const areReady = async () => {
    const { items } = await pods.list({ labelSelector: `app=${subject.name}` });
    const stateOf = ({ metadata, status }) =>
      metadata.deletionTimestamp ? {} : (status.containerStatuses?.[0].state ?? {});
    for (const each of items)
      if (stateOf(each).waiting?.reason === 'CrashLoopBackOff') await pods.delete(each.metadata.name);
    return items.length === dataLocations(subject).length && items.every((each) => stateOf(each).running);
  };
  return eventually(areReady, { intervalMs: 200, timeoutMs: 5000 }).catch(() => false);
}

/** Every Pod must eventually run on its PVC. */
async function applyAndWriteAll() {
  const settle = (subject) =>
    eventuallySlow(async () => {
      await succeed('-n', subject.namespace, 'apply', '--force', '-f', fileOf(subject));
      return (await becomesReady(subject)) && model.write(subject);
    }).catch(async (error) => {
      history.push(await succeed('-n', subject.namespace, 'get', 'pods,pvc,events'));
      throw new Error(`${subject.name} does not run on its claims`, { cause: error });
    });
  await Promise.all(SUBJECTS.map(settle));
}

const reset = () => succeed('reset', '--delete-volumes', '--grace-period=1');
let image;
beforeAll(async () => {
  image = importSmallSystem();
  await STEPS_BY_NAME["move the image's alias"]();
});
afterAll(async () => {
  await reset();
  image.remove();
  await engine('image', 'delete', 'other');
});

test.skipIf(KUBELET)(`${STEPS} random steps lose no data that no command has named`, async ({ onTestFailed }) => {
  onTestFailed(() => console.log(`SOAK_SEED=${SEED}\n${history.join('\n')}`));
  await applyAndWriteAll();
  expect(model.size).toBe(SUBJECTS.flatMap(dataLocations).length);

  // Each kind of step occurs once in a round, so that even a short run covers all kinds.
  for (let step = 0, round = []; step < STEPS; step++) {
    if (round.length === 0) round = Object.keys(STEPS_BY_NAME);
    const [[name], subject] = [round.splice(below(round.length), 1), pick(SUBJECTS)];
    history.push(`${step}: ${name} (${subject.name})`);
    await STEPS_BY_NAME[name](subject);
    await model.write(pick(SUBJECTS));
    await model.check();
    if (round.length === 0 && step + 1 < STEPS) await applyAndWriteAll();
  }

  await applyAndWriteAll();
  await model.check();
  expect(model.size).toBe(SUBJECTS.flatMap(dataLocations).length);
  console.log(`${STEPS} steps, ${model.writes} writes`);
});
