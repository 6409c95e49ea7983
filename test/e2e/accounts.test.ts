// Pods that use the API: with curl, and with stock Traefik as the Ingress controller.
import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { account, binding, role, rule } from '../support/access.ts';
import { namespace } from '../support/api.ts';
import { has } from '../support/prerequisites.ts';
import { eventually, run, runAsync, scratchDirectory } from './support/host.ts';
import { addLan, HOST, LAN, removeLan } from './support/lan.ts';
import { create, pods, READY, startAgent, statusOf, stopAgent, untilLogged } from './support/local-pods.ts';
import { lxpod, manifestFile, succeed } from './support/lxpod.ts';
import { IDLE, pod, secret, shell } from './support/pods.ts';

const FILES = '/var/run/secrets/kubernetes.io/serviceaccount';
const ADDRESS = '10.174.0.1';
const CURL = `curl -sS -m 60 --cacert ${FILES}/ca.crt -H "Authorization: Bearer $(cat ${FILES}/token)"`;
const codeOf = (url) => `${CURL} -o /dev/null -w '%{http_code} ' https://${url}`;
const withCurl = (script) => shell(script, { image: 'curlimages/curl' });

const fromLan = (...args) => runAsync('ip', 'netns', 'exec', 'lan', 'curl', '-sSf', '-m', '20', ...args);

const lister = role('lister', rule('list', 'pods'));
const rights = manifestFile(account('lister'), lister, binding(lister, 'lister'));

let daemon;
beforeAll(async () => {
  addLan();
  daemon = await startAgent();
  await succeed('apply', '-f', rights);
});
afterAll(async () => {
  await succeed('delete', '-f', rights);
  await stopAgent(daemon);
  removeLan();
});

// This runs first, before a Pod that uses cluster DNS has caused the firewall rules to be created.
test.each([
  ['host-network', { hostNetwork: true }],
  ['own-dns', { dnsPolicy: 'Default', enableServiceLinks: false }],
])('a Pod reaches the API by its variables: %s', async (name, spec) => {
  const script = codeOf('$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT/api/v1/namespaces/default/pods');
  await create(pod(name, withCurl(`${script}; echo`), { ...spec, serviceAccountName: 'lister' }));
  await untilLogged(name, /^200 $/m);
});

describe.concurrent('with the daemon', { timeout: 300_000 }, () => {
  test('a default account can read nothing, and its token is revoked with its Pod', async () => {
    const script = ['api', 'api/v1/namespaces/default/pods'].map((path) => codeOf(`kubernetes.default.svc/${path}`));
    await create(pod('plain', withCurl(`${script.join(';')}; echo; trap exit TERM; ${IDLE}`)));
    await untilLogged('plain', /^200 403 $/m);
    const token = await succeed('exec', 'plain', '--', 'cat', `${FILES}/token`);
    const ask = () => runAsync('curl', '-sk', '-H', `Authorization: Bearer ${token}`, `https://${ADDRESS}/api`);
    expect(await ask()).toContain('APIVersions');
    await succeed('delete', 'pod', 'plain');
    expect(await ask()).toContain('Unauthorized');
  });

  test("a token file is readable only by the container's user, if that user is known", async () => {
    const main = shell(`cd ${FILES}; stat -Lc '%n %a %u:%g' token ca.crt | xargs`);
    const cases = {
      anyone: [{}, 'token 644 0:0 ca.crt 644 0:0'],
      user: [{ runAsUser: 1000 }, 'token 600 1000:0 ca.crt 644 0:0'],
      group: [{ fsGroup: 2000 }, 'token 640 0:2000 ca.crt 644 0:2000'],
    };
    for (const [name, [securityContext]] of Object.entries(cases)) await create(pod(name, main, { securityContext }));
    for (const [name, [, expected]] of Object.entries(cases)) await untilLogged(name, expected);
  });

  test('a system container reads its token at the usual path', async () => {
    await create(pod('machine', { name: 'main', image: 'local/debian' }, { serviceAccountName: 'lister' }));
    await statusOf('machine', READY);
    const script = `import os, ssl, urllib.request as web
ask = web.Request('https://${ADDRESS}/api/v1/namespaces/default/pods', headers={'Authorization': 'Bearer ' + open('${FILES}/token').read()})
print(web.urlopen(ask, context=ssl.create_default_context(cafile='${FILES}/ca.crt')).status)`;
    expect(await succeed('exec', 'machine', '--', 'python3', '-c', script)).toBe('200\n');
    await pods.delete('machine', { gracePeriodSeconds: 1 });
  });

  test('another machine does not reach the API, even with a route to the Services', async () => {
    run('ip', '-n', 'lan', 'route', 'add', '10.174.0.0/16', 'via', HOST, 'src', LAN);
    await eventually(() => runAsync('curl', '-sk', `https://${ADDRESS}/healthz`));
    for (const address of [ADDRESS, `${HOST}:643`, `${HOST}:26443`])
      await expect(fromLan('-k', `https://${address}/healthz`)).rejects.toMatchObject({ code: 7 });
  });

  test('lxpod run has the daemon run a Pod that asks for a token, and warns one that may expect it', async () => {
    const runPod = (name, spec) => lxpod(['run', manifestFile(pod(name, shell(`ls ${FILES} 2>&1 | xargs`), spec))]);
    expect((await runPod('asks', { automountServiceAccountToken: true })).stdout).toBe('ca.crt namespace token\n');
    expect(await runPod('expects', { serviceAccountName: 'any' })).toMatchObject({
      stdout: expect.stringContaining('No such file'),
      stderr: expect.stringContaining('no token is mounted'),
    });
  });

  test('lxpod run sets up the default account of a Namespace that it makes', async () => {
    const inOwn = (object) => ({ ...object, metadata: { ...object.metadata, namespace: 'own' } });
    const objects = [
      account('default', { automountServiceAccountToken: false }),
      pod('bare', shell(`test ! -e ${FILES}`)),
    ];
    expect(await lxpod(['run', manifestFile(namespace('own'), ...objects.map(inOwn))])).toMatchObject({ status: 0 });
  });

  test.runIf(has('Kubernetes'))(
    'Traefik routes two names over HTTPS from the LAN, and follows a rolling update',
    async () => {
      const names = ['shop', 'blog'];
      const [key, cert] = ['key', 'cert'].map((name) => `${scratchDirectory()}/${name}.pem`);
      const subject = [
        '-subj',
        '/CN=test',
        '-addext',
        `subjectAltName=${names.map((name) => `DNS:${name}.example`).join()}`,
      ];
      run('openssl', 'req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-keyout', key, '-out', cert, ...subject);
      const tls = secret('sites', { 'tls.crt': readFileSync(cert, 'utf8'), 'tls.key': readFileSync(key, 'utf8') });
      const sites = manifestFile({ ...tls, type: 'kubernetes.io/tls' }, ...names.flatMap((name) => site(name, 'one')));
      await succeed('apply', '-f', 'packaging/traefik.yaml', '-f', sites);
      const get = (name, [scheme, port] = ['https', 443]) =>
        fromLan('--cacert', cert, '--resolve', `${name}.example:${port}:${HOST}`, `${scheme}://${name}.example/`);
      const until = (name, answer) =>
        eventually(async () => expect(await get(name)).toBe(answer), { intervalMs: 250, timeoutMs: 180_000 });
      for (const name of names) await until(name, `${name} one\n`);
      // The test host's registry has this port on loopback, and keeps it.
      expect(await runAsync('curl', '-sSf', 'https://localhost/v2/', '--cacert', process.env.SSL_CERT_FILE)).toBe('{}');
      expect(await get('shop', ['http', 80])).toBe('shop one\n');
      await expect(get('other', ['http', 80])).rejects.toThrow('404');

      await succeed('apply', '-f', manifestFile(...site('shop', 'two')));
      await succeed('rollout', 'status', 'deploy/shop');
      await until('shop', 'shop two\n');
      expect(await get('blog')).toBe('blog one\n');
      expect(await succeed('get', 'ingress', 'shop')).toMatch(/^shop +traefik +shop.example +192\.0\.2\.2 +80, 443 /m);
      expect(await succeed('logs', '-n', 'traefik', 'deploy/traefik')).not.toMatch(/forbidden/i);
      await succeed('delete', '-f', sites, '-f', 'packaging/traefik.yaml');
    },
  );
});

function site(name, version) {
  const [metadata, labels, host] = [{ name }, { app: name }, `${name}.example`];
  const script = `echo ${name} ${version} >/tmp/index.html; httpd -p 8080 -h /tmp; trap exit TERM; ${IDLE}`;
  const main = shell(script, { readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1 } });
  const template = { metadata: { labels }, spec: { containers: [main] } };
  const paths = [{ path: '/', pathType: 'Prefix', backend: { service: { name, port: { number: 8080 } } } }];
  const routes = { tls: [{ hosts: [host], secretName: 'sites' }], rules: [{ host, http: { paths } }] };
  return [
    { apiVersion: 'apps/v1', kind: 'Deployment', metadata, spec: { selector: { matchLabels: labels }, template } },
    { apiVersion: 'v1', kind: 'Service', metadata, spec: { selector: labels, ports: [{ port: 8080 }] } },
    { apiVersion: 'networking.k8s.io/v1', kind: 'Ingress', metadata, spec: routes },
  ];
}
