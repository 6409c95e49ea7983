// Real kubelet and kubectl. The tests share one cluster, whose Pods all start at once.
import { createHash, randomBytes } from 'node:crypto';
import { readFileSync, readlinkSync, statSync, writeFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { startCriDaemon } from '../e2e/support/cri.ts';
import { choosesDevices, handsOverOneDevice, ignoresPodAnnotations } from '../e2e/support/device-steps.ts';
import { CLIENT, ENGINE, run, scratchDirectory } from '../e2e/support/host.ts';
import { PLUGIN_DIRECTORY } from '../support/device-plugin.ts';
import { has } from '../support/prerequisites.ts';
import {
  apply,
  getPod,
  kubectl,
  object,
  output,
  shell,
  soon,
  start,
  startCluster,
  storageFor,
  waitFor,
} from './cluster.ts';
import { helmSteps } from './helm-steps.ts';
import { PODS, ROWS } from './podspec.ts';
import { blockVolume, importSmallImage, privateRegistry } from './setup.ts';

const KINDS = [
  { kind: 'oci', image: 'busybox', system: false, hostPort: 18_081 },
  { kind: 'system', image: 'local/small', system: true, hostPort: 18_082 },
];
const SERVE = ['lxpod', 'serve', '--allow-profile', 'extra', '--allow-nesting'];
const USER_DATA = `#cloud-config
write_files:
  - path: /etc/systemd/system/farewell.service
    content: |
      [Service]
      RemainAfterExit=yes
      ExecStart=/bin/true
      ExecStop=/bin/sh -c 'echo stopped cleanly >/host/farewell'
runcmd: [[systemctl, start, --no-block, farewell]]
`;

const rowsFor = ({ kind }) => ROWS.filter(({ only = kind }) => only === kind);
const curl = (url) => output('curl', ['-sSf', '--max-time', '10', url]);
const sleeper = (name, container, spec, annotations) => ({
  ...object('Pod', name),
  metadata: { name, annotations },
  spec: { containers: [{ name: 'main', image: 'busybox', command: ['sleep', '1000'], ...container }], ...spec },
});

/** A container that counts its runs in a file in its root. */
const COUNTING = {
  image: 'local/small',
  command: ['sh', '-c', 'echo run >>/runs; trap exit TERM; sleep 1000 & wait'],
};
const onClaim = (name) =>
  sleeper(
    name,
    { ...COUNTING, volumeMounts: [{ name: 'root', mountPath: '/' }] },
    { volumes: [{ name: 'root', persistentVolumeClaim: { claimName: 'root' } }] },
  );

/** Builds one Pod from the fields of all its rows. Lists are concatenated. */
function tablePod(group, context) {
  const name = `${context.kind}-${group}`;
  const parts = [PODS[group](context), ...rowsFor(context).filter(({ pod }) => pod === group), context.extra?.[group]];
  const all = (key) =>
    parts.flatMap((part) =>
      typeof part?.[key] === 'function' ? part[key]({ ...context, name }) : (part?.[key] ?? []),
    );
  const joined = (key) => {
    const entries = all(key).flatMap((each) => Object.entries(each));
    return entries.reduce((sum, [k, value]) => ({ ...sum, [k]: k in sum ? [...sum[k], ...value] : value }), {});
  };
  const main = { name: 'main', image: context.image, ...joined('container') };
  return object('Pod', name, { spec: { containers: [main, ...all('sidecar')], ...joined('spec') } });
}

describe.runIf(has('Kubernetes'))('under kubelet', { timeout: 420_000 }, () => {
  const hostDirectory = scratchDirectory();
  const disks = [];
  let daemon;
  let stopCluster;

  beforeAll(async () => {
    run('chmod', '777', hostDirectory);
    run(CLIENT, 'profile', 'create', 'extra');
    run(CLIENT, 'profile', 'device', 'add', 'extra', 'zero', 'unix-char', 'source=/dev/zero', 'path=/dev/gadget');
    importSmallImage();
    daemon = await startCriDaemon(SERVE);
    stopCluster = await startCluster();
    const registry = await privateRegistry();
    for (const { kind } of KINDS) disks.push(blockVolume(`${kind}-service`));
    const service = {
      spec: { volumes: [{ name: 'host', hostPath: { path: hostDirectory } }], terminationGracePeriodSeconds: 60 },
      container: {
        env: [{ name: 'user-data', value: USER_DATA }],
        volumeMounts: [{ name: 'host', mountPath: '/host' }],
      },
    };
    const labels = { app: 'site' };
    const template = { metadata: { labels }, spec: { containers: [{ name: 'main', image: 'nginx' }] } };
    await apply(
      ...disks.flatMap(({ volume, claim }) => [volume, claim]),
      registry.secret,
      object('ConfigMap', 'settings', { data: { colour: 'teal' } }),
      ...KINDS.flatMap((kind) =>
        Object.keys(PODS).map((group) =>
          tablePod(group, { ...kind, privateImage: registry.image, extra: { service } }),
        ),
      ),
      object('Deployment', 'site', {
        apiVersion: 'apps/v1',
        spec: { replicas: 2, selector: { matchLabels: labels }, template },
      }),
      object('Service', 'site', { spec: { selector: labels, ports: [{ port: 80 }] } }),
      sleeper('no-secret', { image: registry.image }),
      sleeper('allowed', {}, {}, { 'lxpod.io/profiles': 'extra', 'lxpod.io/nesting': 'true' }),
      sleeper('forbidden', {}, {}, { 'lxpod.io/profiles': 'extra, default' }),
      sleeper('own-users', {}, { hostUsers: false }),
      sleeper('kept-root', COUNTING, {}, { 'lxpod.io/keep-root': 'true' }),
      ...storageFor(['root'])
        .slice(1)
        .map((volume) => ({ ...volume, spec: { ...volume.spec, storageClassName: 'roots' } })),
      object('PersistentVolumeClaim', 'root', {
        spec: {
          accessModes: ['ReadWriteOnce'],
          storageClassName: 'roots',
          resources: { requests: { storage: '1Gi' } },
        },
      }),
      onClaim('first-on-root'),
    );
  }, 420_000);

  afterAll(async () => {
    try {
      await kubectl('delete', 'deployments,pods', '--all', '--grace-period=1', '--timeout=300s');
    } finally {
      stopCluster?.();
      for (const disk of disks) disk.detach();
      await daemon.stop();
    }
  }, 420_000);

  const eventsOf = (name) => kubectl('get', 'events', `--field-selector=involvedObject.name=${name}`);

  // The daemon had kubelet.sock first, so these also show that it gives way.
  describe.concurrent('a device plugin', () => {
    const cluster = {
      create: apply,
      remove: (name) => kubectl('delete', 'pod', name),
      getPod,
      log: (name) => kubectl('logs', name, '-c', 'main'),
      getNode: async () => JSON.parse(await kubectl('get', 'node', 'lab', '-o', 'json')),
    };
    test.for(['plain', 'cdi', 'annotation'])('hands its device to one Pod at a time: %s', (form, context) =>
      handsOverOneDevice(cluster, form, context.onTestFinished),
    );
    test('chooses among the free devices, or fails a Pod', (context) =>
      choosesDevices(cluster, context.onTestFinished));
    test("is not bypassed by a Pod's annotation", (context) => ignoresPodAnnotations(cluster, context.onTestFinished));
  });

  // Helm doesn't depend on the engine, so one of the two test hosts is enough.
  test.concurrent.runIf(ENGINE === 'incus')(
    'the same Helm steps leave the same objects as on the local API',
    async () => {
      const local = `${scratchDirectory()}/kubeconfig`;
      writeFileSync(local, await output('lxpod', ['kubeconfig']), { mode: 0o600 });
      await apply(...storageFor(['book']));
      const [ours, theirs] = await Promise.all([local, process.env.KUBECONFIG].map(helmSteps));
      expect(ours).toEqual(theirs);
    },
  );

  describe.concurrent.each(KINDS)('with the $kind image', (context) => {
    const service = `${context.kind}-service`;
    const started = new Map();
    function hasStarted(name) {
      const what = name.endsWith('failure') ? 'jsonpath={.status.phase}=Failed' : undefined;
      if (!started.has(name)) started.set(name, waitFor(name, what));
      return started.get(name);
    }

    test.each(rowsFor(context).map((row) => [`${row.object}.${row.field}`, row]))(
      '%s',
      async (_title, { pod: group, script, observe, expected }) => {
        const name = `${context.kind}-${group}`;
        const pod = {
          ...context,
          get: () => getPod(name),
          shell: (text, container) => shell(name, text, container),
          logs: () => kubectl('logs', name, '-c', 'main'),
          events: () => eventsOf(name),
          attach: (input) => output('kubectl', ['attach', '-i', name, '-c', 'main'], input),
          fetch: curl,
          hostNamespace: (kind) => readlinkSync(`/proc/self/ns/${kind}`),
        };
        await hasStarted(name);
        const wanted = typeof expected === 'function' ? expected(pod) : expected;
        await soon(async () => expect(await (script ? pod.shell(script) : observe(pod))).toMatch(wanted));
      },
    );

    test('logs -f follows new output', async () => {
      await hasStarted(service);
      const logs = start('kubectl', 'logs', '-f', service, '-c', 'main');
      await shell(service, `echo fresh news >${context.system ? '/dev/console' : '/proc/1/fd/1'}`);
      await logs.printed(/fresh news/).finally(() => logs.child.kill());
    });

    test('exec -it has a terminal that follows the size of the real one, and gives the exit code', async () => {
      await hasStarted(service);
      const command = `stty rows 30 cols 100; tty; exec kubectl exec -it ${service} -c main -- sh`;
      const terminal = start('script', '-qec', command, '/dev/null');
      const [outer] = await terminal.printed(/\/dev\/pts\/\d+/);
      await terminal.printed(/# /);
      const awaitSize = (size) => `until [ "$(stty size)" = "${size}" ]; do sleep 0.1; done; echo "now $(stty size)"\n`;
      terminal.child.stdin.write(awaitSize('30 100'));
      await terminal.printed(/now 30 100/);
      run('stty', '-F', outer, 'rows', '50', 'cols', '120');
      terminal.child.stdin.write(awaitSize('50 120'));
      await terminal.printed(/now 50 120/);
      terminal.child.stdin.write('exit 9\n');
      expect(await terminal.ended).toBe(9);
    });

    test('attach shows what the first process prints', async () => {
      await hasStarted(service);
      const attach = start('kubectl', 'attach', service, '-c', 'main');
      const print = () =>
        shell(service, `echo attached >${context.system ? '/dev/console' : '/proc/1/fd/1'}`).catch(() => {});
      const printing = setInterval(() => void print(), 1000);
      await attach.printed(/^attached/m).finally(() => (clearInterval(printing), attach.child.kill()));
    });

    test('cp carries 100 MB there and back', async () => {
      await hasStarted(service);
      const [directory, content] = [scratchDirectory(), randomBytes(100_000_000)];
      writeFileSync(`${directory}/out`, content);
      await kubectl('cp', '-c', 'main', `${directory}/out`, `${service}:/big`);
      await kubectl('cp', '-c', 'main', `${service}:/big`, `${directory}/back`);
      const digest = (bytes) => createHash('sha256').update(bytes).digest('hex');
      expect(digest(readFileSync(`${directory}/back`))).toBe(digest(content));
    });

    test('port-forward reaches the container, and outlives connections that are cut short', async () => {
      await hasStarted(service);
      const server = context.system
        ? 'systemd-run python3 -m http.server -b 127.0.0.1 -d /var/tmp 8000'
        : 'httpd -p 127.0.0.1:8000 -h /var/tmp';
      await soon(() =>
        shell(service, `mkdir -p /var/tmp; cd /var/tmp; echo hi >small; truncate -s 1G large; ${server}; echo $?`).then(
          (code) => code === '0',
        ),
      );
      await soon(() => shell(service, 'wget -qO- 127.0.0.1:8000/small', 'web'));
      const forward = start('kubectl', 'port-forward', '--address=127.0.0.1', service, ':8000');
      try {
        const [base] = await forward.printed(/127\.0\.0\.1:\d+/);
        for (let round = 0; round < 3; round++) {
          await output('sh', ['-c', `curl -s ${base}/large | head -c 1000000 | wc -c`]);
          expect(await curl(`${base}/small`)).toBe('hi');
        }
      } finally {
        forward.child.kill();
      }
    });
  });

  describe.concurrent('other features', () => {
    test('a Deployment answers behind a Service', async () => {
      await Promise.all([kubectl('rollout', 'status', 'deployment/site', '--timeout=300s'), waitFor('oci-service')]);
      expect(await soon(() => shell('oci-service', 'wget -qO- site'))).toMatch('Welcome to nginx');
    });

    test('a private image is not pulled without its secret', async () => {
      await soon(async () =>
        expect(await eventsOf('no-secret')).toMatch(/Failed to pull image .*(auth|credentials|password)/i),
      );
    });

    test('annotations add only the profiles and the nesting that the operator allows', async () => {
      await waitFor('allowed');
      expect(await shell('allowed', 'head -c 3 /dev/gadget | wc -c')).toBe('3');
      await soon(async () => expect(await eventsOf('forbidden')).toMatch(/--allow-profile/));
    });

    test('keep-root keeps a root for the life of its Pod, whatever its image becomes', async () => {
      await waitFor('kept-root');
      await kubectl('set', 'image', 'pod/kept-root', 'main=busybox');
      await soon(async () => expect(await shell('kept-root', 'cat /runs')).toBe('run\nrun'));
      expect(daemon.log).toContain('the image is not used');
      await kubectl('delete', 'pod', 'kept-root');
      await soon(async () => expect(await output(CLIENT, ['list', '^kept-root-', '--format=csv'])).toBe(''));
    });

    test('a claim at / is the root of one Pod after another', async () => {
      await waitFor('first-on-root');
      await apply(onClaim('second-on-root'));
      await soon(async () => expect(await eventsOf('second-on-root')).toMatch('is the root of another container'));
      await kubectl('delete', 'pod', 'first-on-root');
      await waitFor('second-on-root');
      await soon(async () => expect(await shell('second-on-root', 'cat /runs')).toBe('run\nrun'));
    });

    test('hostUsers: false gives a user namespace', async () => {
      await waitFor('own-users');
      const script = 'cat /proc/self/uid_map /var/run/secrets/kubernetes.io/serviceaccount/namespace';
      expect(await shell('own-users', script)).toMatch(/^0 +[1-9]\d+ +65536\ndefault$/);
    });

    test("kubelet's summary has each container's usage", async () => {
      await waitFor('system-service');
      await soon(async () => {
        const { pods } = JSON.parse(await kubectl('get', '--raw', '/api/v1/nodes/lab/proxy/stats/summary'));
        const { containers, memory } = pods.find(({ podRef }) => podRef.name === 'system-service');
        const main = containers.find(({ name }) => name === 'main');
        expect(Math.min(main.memory.workingSetBytes, memory.workingSetBytes)).toBeGreaterThan(5_000_000);
        expect(main.cpu.usageCoreNanoSeconds).toBeGreaterThan(100_000_000);
      });
    });
  });

  test.each(KINDS)('the $kind container is resized in place', async ({ kind }) => {
    const name = `${kind}-service`;
    const containers = [{ name: 'main', resources: { limits: { memory: '500Mi' } } }];
    await kubectl('patch', 'pod', name, '--subresource=resize', '-p', JSON.stringify({ spec: { containers } }));
    await waitFor(name, 'jsonpath={.status.containerStatuses[0].resources.limits.memory}=500Mi');
    expect(await shell(name, ROWS.find(({ field }) => field === 'resources').script)).toBe(String(500 * 2 ** 20));
  });

  test('Pods run on while the daemon is killed, and the next one takes them over', async () => {
    const containers = async () => {
      const { items } = JSON.parse(await kubectl('get', 'pods', '--field-selector=status.phase=Running', '-o', 'json'));
      return items.flatMap(({ status }) =>
        status.containerStatuses.map((each) => [each.containerID, each.restartCount]),
      );
    };
    const before = await containers();
    const registration = statSync(`${PLUGIN_DIRECTORY}/kubelet.sock`).ino;
    await daemon.stop('SIGKILL');
    const answer = await curl('192.0.2.2:18082/?unwatched').finally(async () => (daemon = await startCriDaemon(SERVE)));
    expect(answer).toMatch('Welcome to nginx');
    await soon(async () => expect(await kubectl('logs', 'system-service', '-c', 'web')).toMatch('GET /?unwatched'));
    // By the time kubelet runs a new Pod, it has synced every existing Pod again.
    await apply(sleeper('newcomer'));
    await waitFor('newcomer');
    expect(await containers()).toEqual(expect.arrayContaining(before));
    expect(statSync(`${PLUGIN_DIRECTORY}/kubelet.sock`).ino).toBe(registration);
  });

  test('systemd is an unprivileged PID 1 beside nginx, and shuts down within its grace period', async () => {
    const script = 'cat /proc/1/comm /proc/self/uid_map; systemctl is-active farewell';
    expect(await soon(() => shell('system-service', script))).toMatch(/^systemd\n +0 +[1-9]\d+ +\d+\nactive$/);
    const watch = start(
      'kubectl',
      'get',
      'pod',
      'system-service',
      '--watch',
      '-o=jsonpath={.status.containerStatuses[0].state}',
    );
    onTestFinished(() => watch.child.kill());
    await watch.printed(/running/);
    await kubectl('delete', 'pod', 'system-service');
    expect((await watch.printed(/"exitCode":(\d+)/))[1]).toBe('0');
    expect(readFileSync(`${hostDirectory}/farewell`, 'utf8')).toBe('stopped cleanly\n');
  });
});
