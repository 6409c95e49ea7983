// This build takes over a host that the last release has set up.
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { load } from 'js-yaml';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { networkPolicy } from '../support/api.ts';
import { clusterPolicy, matching } from '../support/policy.ts';
import { has } from '../support/prerequisites.ts';
import { buildRelease, CHECKOUT, copyBuild } from './support/builds.ts';
import { problems, removeCriPods, runCriPod, shellIn, startCriDaemon } from './support/cri.ts';
import { CLIENT, ENGINE, eventually, run, runAsync, scratchDirectory } from './support/host.ts';
import { leftovers } from './support/leftovers.ts';
import { create, logOf, pods, READY, secrets, statusOf, untilLogged } from './support/local-pods.ts';
import { manifestFile, succeed } from './support/lxpod.ts';
import { IDLE, mounts, pod, secret, shell } from './support/pods.ts';
import { importSmallSystem, SMALL_SYSTEM } from './support/small-system.ts';

const STATE = '/var/lib/lxpod';
/** What the release stored in the first test, except for keys and images. `RECORD_RELEASE=1` writes it. */
const STORED = `${CHECKOUT}test/e2e/fixtures/release.tar.gz`;
const KINDS = 'pods,deployments,replicasets,services,secrets,pvc,pv,crds,kilns,clusterpolicies,networkpolicies';
const WAIT = `trap exit TERM; ${IDLE}`;
const SERVICE = '10.174.0.80';

const object = (apiVersion, kind, name, spec) => ({ apiVersion, kind, metadata: { name }, spec });
const labels = { app: 'web' };
const OBJECTS = [
  secret('word', { word: 'old' }),
  object('v1', 'PersistentVolumeClaim', 'data', {
    accessModes: ['ReadWriteOnce'],
    resources: { requests: { storage: '1Mi' } },
  }),
  pod(
    'counter',
    shell(
      'trap exit TERM; echo kept >/data/file; while :; do echo $((n += 1)); sleep 0.05; done',
      mounts('data', 'word'),
    ),
    {
      volumes: [
        { name: 'data', persistentVolumeClaim: { claimName: 'data' } },
        { name: 'word', secret: { secretName: 'word' } },
      ],
    },
  ),
  pod('ending', shell("trap 'echo bye; exit 7' USR1; echo up; sleep 1000 & wait")),
  pod('done', shell('echo finished')),
  pod('machine', shell(WAIT, { image: SMALL_SYSTEM })),
  object('apps/v1', 'Deployment', 'web', {
    selector: { matchLabels: labels },
    template: {
      metadata: { labels },
      spec: {
        containers: [
          shell(`hostname >/tmp/index.html; httpd -h /tmp; ${WAIT}`, {
            ports: [{ name: 'http', containerPort: 80, hostPort: 18_070 }],
          }),
        ],
      },
    },
  }),
  networkPolicy('web', {
    podSelector: { matchLabels: labels },
    ingress: [{ from: [{ podSelector: { matchLabels: { friend: 'yes' } } }], ports: [{ port: 'http' }] }],
  }),
  object('v1', 'Service', 'web', { clusterIP: SERVICE, selector: labels, ports: [{ port: 80 }] }),
  object('apiextensions.k8s.io/v1', 'CustomResourceDefinition', 'kilns.example.com', {
    group: 'example.com',
    scope: 'Namespaced',
    names: { kind: 'Kiln', plural: 'kilns' },
    versions: [
      {
        name: 'v1',
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
      },
    ],
  }),
  object('example.com/v1', 'Kiln', 'first', { degrees: 1200 }),
  clusterPolicy([
    { match: matching('Pod'), validate: { message: 'no sharing', pattern: { spec: { '=(hostPID)': false } } } },
  ]),
];

/** The fields that a user wrote, and those that the server assigns permanently. The release had no `kubernetes` Service. */
const lasting = (list) =>
  JSON.parse(list)
    .items.filter(({ metadata }) => metadata.name !== 'kubernetes')
    .map(({ kind, metadata: { name, uid, generation }, spec, data }) => {
      return { kind, name, uid, generation, spec, data };
    });
const byId = (list) => Object.fromEntries(JSON.parse(list).map((each) => [each.id, each]));
const firstProcesses = () =>
  Object.fromEntries(
    JSON.parse(run(CLIENT, 'query', '/1.0/instances?recursion=2'))
      .filter(({ state }) => state.status === 'Running')
      .map(({ config, state }) => [config['user.lxpod.pod'], state.pid]),
  );
const page = () => run('curl', '-fsS', '--max-time', '5', SERVICE).trim();
const webPod = async () => (await pods.list({ labelSelector: 'app=web' })).items[0]?.metadata.name ?? false;
const complaints = ({ log }) => log.match(/.*"level":"(warn|error|fatal)".*/g) ?? [];

async function serve(program = 'lxpod') {
  const daemon = await startCriDaemon([program, 'serve']);
  onTestFinished(() => daemon.stop());
  await eventually(() => daemon.log.includes('lxpod is serving'));
  await eventually(async () => expect(await problems(daemon.cri)).toEqual({}));
  return daemon;
}

const reset = () => succeed('reset', '--delete-volumes', '--grace-period=1');
beforeAll(reset);

const earlier = has('the git history') ? 'the release' : 'a copy of this build, as git lacks the release,';
test(`an upgrade from ${earlier} leaves Pods running and opens all that is stored`, async () => {
  const image = importSmallSystem();
  onTestFinished(() => reset().then(image.remove));
  const directory = has('the git history') ? buildRelease() : copyBuild();
  const program = `${directory}/dist/lxpod.js`;
  const old = (...args) => runAsync(program, ...args);
  const empty = leftovers();

  const first = await serve(program);
  const [ofKubelet] = await Promise.all([
    runCriPod(first.cri),
    old('apply', '-f', manifestFile(...OBJECTS)),
    old('label', 'node', '--all', 'disk=ssd'),
  ]);
  const web = await eventually(webPod);
  for (const name of ['counter', 'ending', 'machine', web]) await statusOf(name, READY);
  await Promise.all([statusOf('done', { phase: 'Succeeded' }), untilLogged('ending', 'up'), eventually(page)]);
  await old('label', 'pod', 'machine', 'friend=yes');
  const [objects, images, kubeconfig] = await Promise.all([
    old('get', KINDS, '-o', 'json'),
    old('image', 'list', '-o', 'json'),
    old('kubeconfig'),
  ]);
  const { 'default/ending': ending, ...running } = firstProcesses();
  expect(Object.keys(running)).toHaveLength(4);

  await first.stop();
  if (process.env.RECORD_RELEASE) record(objects);
  rmSync(directory, { recursive: true });
  process.kill(ending, 'SIGUSR1');
  expect(page()).toBe(web);
  const daemon = await serve();

  await statusOf('ending', { phase: 'Failed', main: { state: { terminated: { exitCode: 7 } } } });
  expect([await logOf('ending'), await logOf('done')]).toEqual(['up\nbye\n', 'finished\n']);
  expect(lasting(await succeed('get', KINDS, '-o', 'json'))).toEqual(lasting(objects));
  expect(byId(await succeed('image', 'list', '-o', 'json'))).toMatchObject(byId(images));
  expect(getWith(kubeconfig, '/api/v1/nodes').items).toMatchObject([{ metadata: { labels: { disk: 'ssd' } } }]);
  await expect(create(pod('sharing', shell(WAIT), { hostPID: true }))).rejects.toThrow('no sharing');

  await secrets.update({ ...(await secrets.get('word')), stringData: { word: 'new' } });
  await eventually(async () =>
    expect(await succeed('exec', 'counter', '--', 'cat', '/data/file', '/word/word')).toBe('kept\nnew'),
  );
  expect(await succeed('exec', 'machine', '--', 'wget', '-qO-', 'web')).toBe(`${web}\n`);
  // The release stored the policy and enforced nothing.
  await expect(succeed('exec', 'counter', '--', 'timeout', '1', 'wget', '-qO-', SERVICE)).rejects.toThrow(
    'exited with 143',
  );
  expect(await succeed('exec', 'machine', '--', 'wget', '-qO-', '192.0.2.2:18070')).toBe(`${web}\n`);
  expect(await shellIn(daemon.cri, ofKubelet, 'echo in')).toBe('in');
  await daemon.cri.reopenContainerLog(ofKubelet);
  const counted = (await logOf('counter')).trim().split('\n').map(Number);
  expect(counted).toEqual(counted.map((_, index) => index + 1));
  expect(firstProcesses()).toEqual(running);

  // The release's instances learn to refuse a start that isn't lxpod's, and the engine's restart keeps their volumes.
  const counter = run(CLIENT, 'list', 'user.lxpod.pod=default/counter', '--format=csv', '--columns=n').trim();
  await eventually(() => run(CLIENT, 'config', 'get', counter, 'raw.lxc').includes('lxpod refuses the start'));
  await runAsync(CLIENT, 'restart', '--force', counter);
  await eventually(async () => expect(await succeed('exec', 'counter', '--', 'cat', '/word/word')).toBe('new'));

  // This build starts a container in a sandbox that the earlier one made.
  const { podIP } = await statusOf(web, { ...READY, main: { restartCount: 0 } });
  process.kill(running[`default/${web}`], 'SIGKILL');
  await statusOf(web, { ...READY, podIP, main: { restartCount: 1 } });
  expect(await eventually(page)).toBe(web);
  expect(readdirSync(`${STATE}/bin`)).toHaveLength(3); // both helpers, and the direct start's library
  expect(storedFormats()).toContainEqual(['images/catalog.json', '1']);
  expect(storedFormats().filter((stored) => !isInManual(stored))).toEqual([]);

  await Promise.all([succeed('delete', 'deployments,pods', '--all', '--grace-period=1'), removeCriPods(daemon.cri)]);
  await eventually(async () => (await pods.list()).items.length === 0);
  await daemon.stop();
  expect(complaints(daemon)).toEqual([]);
  await eventually(() => expect(leftovers()).toEqual(empty));
}, 400_000);

// They name the engine that they were made on.
test.runIf(ENGINE === 'incus')("the release's stored files open whole after a reboot", async () => {
  onTestFinished(reset);
  const directory = scratchDirectory();
  run('tar', '-xf', STORED, '-C', directory);
  run('cp', '-aT', `${directory}/state`, STATE);
  await serve();

  expect(lasting(await succeed('get', KINDS, '-o', 'json'))).toEqual(
    lasting(readFileSync(`${directory}/objects.json`)),
  );
  const web = await webPod();
  await statusOf(web, { ...READY, main: { restartCount: 1, lastState: { terminated: { reason: 'Unknown' } } } });
  expect(await eventually(page)).toBe(web);
  await statusOf('done', { phase: 'Succeeded', main: { restartCount: 0 } });
  expect(await logOf('done')).toBe('finished\n');
});

function getWith(kubeconfig, path) {
  const { clusters, users } = load(kubeconfig);
  const given = { ...clusters[0].cluster, ...users[0].user };
  const directory = scratchDirectory();
  const files = { cacert: 'certificate-authority', cert: 'client-certificate', key: 'client-key' };
  const flags = Object.entries(files).flatMap(([flag, name]) => {
    writeFileSync(`${directory}/${flag}`, given[`${name}-data`], 'base64');
    return [`--${flag}`, `${directory}/${flag}`];
  });
  return JSON.parse(run('curl', '-fsS', ...flags, `https://localhost:${new URL(given.server).port}${path}`));
}

/** Each record under the state directory, as its path and its format. */
function storedFormats() {
  const found = run('grep', '-rosE', '--exclude-dir=layers', '^\\{"format":[0-9]+', STATE);
  return [...found.matchAll(/^\/var\/lib\/lxpod\/(.*):\{"format":(\d+)$/gm)].map((match) => match.slice(1));
}

/** A file that this build hasn't written again has an earlier format. */
function isInManual([path, format]) {
  const rows = readFileSync(`${CHECKOUT}docs/getting-started/install.md`, 'utf8').matchAll(
    /^\|([^|]*)\|.*\| (\d+) +\|$/gm,
  );
  const patterns = [...rows].flatMap(([, files, latest]) =>
    latest < format ? [] : files.match(/(?<=`)[^`, ]+(?=`)/g),
  );
  return patterns.some((pattern) => new RegExp(`^${pattern.replaceAll('*', '[^/]+')}$`).test(path));
}

function record(objects) {
  const directory = scratchDirectory();
  writeFileSync(`${directory}/objects.json`, objects);
  const script = `cd ${STATE} && mkdir ${directory}/state
    cp -a --parents api/objects.mdb node.json runtime/local/*/*/record.json pods/local/*/{pod.json,logs} ${directory}/state
    cd ${directory} && sed -i 's/"bootId":"[^"]*"/"bootId":"earlier"/' state/runtime/local/*/*/record.json
    tar -czf "$0" objects.json state`;
  run('bash', '-ec', script, STORED);
}
