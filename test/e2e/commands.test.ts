// Each command that calls the API, against real Pods and a daemon that the first of them starts.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { get } from 'node:http';
import { text as textOf } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { configMap, pod } from '../support/api.ts';
import { stopDaemon } from './support/auto-start.ts';
import { eventually, scratchDirectory } from './support/host.ts';
import { lxpod, manifestFile, startLxpod } from './support/lxpod.ts';
import { inTerminal } from './support/terminal.ts';

const container = (name, script, more) => ({ name, image: 'busybox:1.36', command: ['sh', '-c', script], ...more });
const quick = (name, containers, spec, labels) =>
  pod(name, { terminationGracePeriodSeconds: 0, containers, ...spec }, { labels });
const SERVE = 'seq 3; mkdir /www; echo served >/www/index.html; exec httpd -f -p 127.0.0.1:80 -h /www';

/** Runs a command that must succeed, and returns its output. */
async function ok(line, ...rest) {
  const { status, stdout, stderr } = await lxpod([...line.split(' '), ...rest]);
  expect(status, stderr).toBe(0);
  return stdout;
}

/** Not `fetch`, whose first call in Node.js 20 never settles if the server closes at once. */
async function pageAt(url) {
  const [response] = await once(get(url, { agent: false }), 'response');
  return textOf(response);
}

beforeAll(async () => {
  const ports = [{ name: 'http', containerPort: 80 }];
  const manifest = manifestFile(
    quick(
      'web',
      [container('server', SERVE, { ports }), container('side', 'printf "aside\\033[2J"; exec sleep 1000')],
      {},
      { app: 'web' },
    ),
    quick('shell', [container('main', 'exec sh', { stdin: true, tty: true })]),
    quick('reader', [container('main', 'read line; echo "got $line"', { stdin: true, stdinOnce: true })], {
      restartPolicy: 'Never',
    }),
  );
  expect(await ok('apply -f', manifest)).toBe('pod/web created\npod/shell created\npod/reader created\n');
  await ok('wait --for=condition=Ready --timeout=90s -f', manifest);
});

afterAll(async () => {
  await ok('delete pods,configmaps --all --now');
  stopDaemon();
});

describe.concurrent('with Pods', () => {
  test('get shows them with their address', async () => {
    const [header, row] = (await ok('get pods -l app=web -o wide')).split('\n').map((line) => line.split(/ {3,}/));
    const cells = Object.fromEntries(header.map((name, at) => [name, row[at]]));
    expect(cells).toMatchObject({ NAME: 'web', READY: '2/2', STATUS: 'Running', RESTARTS: '0' });
    expect(await ok('exec web -c side -- ip address')).toContain(`inet ${cells.IP}/`);
  });

  test('logs prints a tail or all containers, and no terminal control sequences', async () => {
    await eventually(async () =>
      expect(await lxpod(['logs', 'web'])).toMatchObject({
        stdout: '1\n2\n3\n',
        stderr: 'Defaulted container "server" out of: server, side\n',
      }),
    );
    expect(await ok('logs web server --tail=1 --timestamps')).toMatch(/^\d{4}-\S+Z 3\n$/);
    expect(await ok('logs web server --since-time=2999-01-01T00:00:00Z')).toBe('');
    expect(await ok('logs -l app=web -c server --prefix --tail 2')).toBe('[pod/web/server] 2\n[pod/web/server] 3\n');
    await ok('exec web -c side -- sh -c', 'echo >/proc/1/fd/1');
    await eventually(async () => expect(await ok('logs web --all-containers')).toBe('1\n2\n3\naside\x1b[2J\n'));
    await inTerminal('lxpod logs web side').shows('aside\\x1b[2J');
    expect((await lxpod(['logs', 'web', 'side', '--previous'])).stderr).toMatch(
      /^Error from server \(BadRequest\): previous terminated container/,
    );
  });

  test('exec passes arguments, input, both outputs and the exit code', async () => {
    const input = randomBytes(1 << 20).toString('hex');
    const { status, stdout, stderr } = await lxpod(
      ['exec', '-i', 'shell', '--', 'sh', '-c', 'cat; echo "$0" >&2; exit 7', '--a b&c=é'],
      { input },
    );
    expect([status, stdout === input, stderr]).toEqual([7, true, '--a b&c=é\ncommand terminated with exit code 7\n']);
    expect(await lxpod(['exec', 'shell', '--', 'no-such-program'])).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('no-such-program'),
    });
  });

  test('exec -it gives the command a terminal of the same size', async () => {
    const terminal = inTerminal('stty rows 31 cols 97; lxpod exec -it shell -- sh');
    await terminal.shows('# ');
    terminal.type('stty size; exit 3\n');
    await terminal.shows('31 97');
    expect(await terminal.status).toBe(3);
  });

  test('attach feeds the main process, while logs -f follows it to its end', async () => {
    const following = startLxpod(['logs', '-f', 'reader']);
    expect(await lxpod(['attach', '-iq', 'reader'], { input: 'it\n' })).toMatchObject({
      status: 0,
      stdout: 'got it\n',
    });
    expect(await following.ended).toMatchObject({ status: 0, stdout: 'got it\n' });
    await ok('wait pod/reader --for=jsonpath={.status.phase}=Succeeded');
    expect((await lxpod(['exec', 'reader', '--', 'id'])).stderr).toContain(
      'cannot exec into a container in a completed pod',
    );
  });

  test('attach -it detaches on Ctrl-P Ctrl-Q, and the container runs on', async () => {
    const terminal = inTerminal('lxpod attach -it shell');
    await terminal.shows('try pressing enter');
    terminal.type('echo $((6 * 7))\n');
    await terminal.shows('42');
    terminal.type('\x10\x11');
    expect(await terminal.status).toBe(0);
    expect(await ok('get pod shell -o jsonpath={.status.containerStatuses[0].restartCount}')).toBe('0');
  });

  test('cp copies a directory in both directions', async () => {
    const directory = scratchDirectory();
    const bytes = randomBytes(3 << 20);
    mkdirSync(`${directory}/site/-odd é`, { recursive: true });
    writeFileSync(`${directory}/site/-odd é/--help`, bytes, { mode: 0o750 });
    symlinkSync('/etc/passwd', `${directory}/site/link`);
    await ok('cp', `${directory}/site`, 'shell:/tmp');
    await ok('cp --no-preserve', `${directory}/site/-odd é/--help`, 'default/shell:/tmp/site/renamed');
    const { stderr } = await lxpod(['cp', 'shell:/tmp/site', `${directory}/back`]);
    expect(stderr).toBe('Warning: skipping the symlink ./site/link\n');
    expect(readdirSync(`${directory}/back`, { recursive: true }).sort()).toEqual([
      '-odd é',
      '-odd é/--help',
      'renamed',
    ]);
    expect(statSync(`${directory}/back/-odd é/--help`).mode & 0o777).toBe(0o750);
    await ok('cp', 'shell:/tmp/site/-odd é/--help', directory);
    expect(readFileSync(`${directory}/--help`).equals(bytes)).toBe(true);
    for (const ends of [
      ['shell:/missing', `${directory}/missing`],
      [`${directory}/site`, 'shell:/missing/deep'],
    ]) {
      expect(await lxpod(['cp', ...ends])).toMatchObject({
        status: 1,
        stderr: expect.stringContaining('No such file or directory'),
      });
    }
    expect(readdirSync(directory).sort()).toEqual(['--help', 'back', 'site']);
  });

  test("port-forward reaches a Pod's loopback, and outlasts a refused connection", async () => {
    const forwarding = startLxpod(['port-forward', 'pod/web', ':http', ':81']);
    await forwarding.printed('-> 81');
    const [open, closed] = [80, 81].map(
      (port) => `http://${new RegExp(`(127\\S+) -> ${port}`).exec(forwarding.stdout)[1]}`,
    );
    await expect(pageAt(closed)).rejects.toMatchObject({ code: 'ECONNRESET' });
    await eventually(async () => expect(await pageAt(open)).toBe('served\n'));
    const pages = await Promise.all(Array.from({ length: 5 }, () => pageAt(open)));
    expect(pages).toEqual(Array(5).fill('served\n'));
    forwarding.kill('SIGINT');
    await forwarding.ended;
  });

  test('top shows what a container uses', async () => {
    const script = 'head -c 30m /dev/zero >/dev/shm/ballast; touch /full; exec sleep 1000';
    const readinessProbe = { exec: { command: ['test', '-e', '/full'] }, periodSeconds: 1 };
    await ok('apply -f', manifestFile(quick('hungry', [container('main', script, { readinessProbe })])));
    await ok('wait pod/hungry --for=condition=Ready --timeout=90s');
    await eventually(async () =>
      expect(await ok('top pods --containers --sort-by=memory --no-headers')).toMatch(/^hungry +main +\d+m +3\dMi\n/),
    );
    expect(await ok('top node')).toMatch(/^NAME .*\n\S+ +\d+m +\d+% +\d+Mi +\d+%\n$/);
  });

  test('describe says what a Pod waits for, and it starts once it has that', async () => {
    const envFrom = [{ configMapRef: { name: 'awaited' } }];
    await ok(
      'apply -f',
      manifestFile(
        quick('picky', [container('main', 'exec sleep 1000', { envFrom })], { nodeSelector: { tier: 'fast' } }),
      ),
    );
    const explains = (text) =>
      eventually(async () =>
        expect((await ok('describe pod picky')).split("Why it isn't running:")[1]).toContain(text),
      );
    await explains('lxpod label node');
    expect(await ok('label node --all tier=fast')).toMatch(/^node\/\S+ labeled\n$/);
    await explains(`Container "main" can't start: configmap "awaited" not found.`);
    await ok('apply -f', manifestFile(configMap('awaited')));
    await ok('wait pod/picky --for=condition=Ready --timeout=90s');
    expect(await ok('describe pod picky')).not.toContain('Why it');
    await ok('label node --all tier-');
  });

  test('delete returns once the container has stopped gracefully', async () => {
    const directory = scratchDirectory();
    const script = 'trap "echo stopped >/out/note; exit" TERM; echo ready; sleep 1000 & wait';
    const spec = { terminationGracePeriodSeconds: 60, volumes: [{ name: 'out', hostPath: { path: directory } }] };
    await ok(
      'apply -f',
      manifestFile(
        quick('polite', [container('main', script, { volumeMounts: [{ name: 'out', mountPath: '/out' }] })], spec),
      ),
    );
    await eventually(async () => expect(await ok('logs polite')).toBe('ready\n'), { intervalMs: 500 });
    expect(await ok('delete pod polite')).toBe('pod "polite" deleted from default namespace\n');
    expect(readFileSync(`${directory}/note`, 'utf8')).toBe('stopped\n');
    expect(await ok('get pod polite --ignore-not-found')).toBe('');
  });
});

test.each(['backup --help', '--version', 'completion bash', 'fields', 'image list'])(
  '`%s` ends quietly when its reader has gone',
  async (line) => {
    const running = startLxpod(line.split(' '));
    running.child.stdout.destroy();
    expect(await running.ended).toMatchObject({ status: 0, stderr: '' });
  },
);
