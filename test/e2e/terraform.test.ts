// Real OpenTofu on the local API. test/unit/addons/terraform has the finer cases, and test/shared those on a cluster.
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { readKubeconfig } from '../../src/client/cluster/kubeconfig.ts';
import { startApi } from '../support/api.ts';
import { convertedCrd, kiln } from '../support/converted-crd.ts';
import { clusterPolicy } from '../support/policy.ts';
import { has } from '../support/prerequisites.ts';
import { awkwardText } from '../support/terraform-pods.ts';
import { READ_EXAMPLE, SOURCES, withLine, workspace } from '../support/tofu.ts';
import { eventually, scratchDirectory } from './support/host.ts';
import { create, pods, READY, startAgent, statusOf, stopAgent, untilLogged } from './support/local-pods.ts';
import { manifestFile, succeed } from './support/lxpod.ts';
import { BUSYBOX, IDLE, pod, shell } from './support/pods.ts';

const SCRIPT = `trap exit TERM; echo $WORD $GREETING; ${IDLE}`;
const GATE = 'scheduling_gate { name = "hold" }';

/** Each of the options is a piece of HCL. */
const resource = (name, { image = `"${BUSYBOX}"`, metadata = '', container = '', spec = '', more = '' } = {}) => `
resource "kubernetes_pod" "${name}" {
  metadata {
    name = "${name}"
    ${metadata}
  }
  spec {
    container {
      name    = "main"
      image   = ${image}
      command = ["sh", "-c", "${SCRIPT}"]
      ${container}
    }
    ${spec}
  }
  ${more}
}`;

const POLICY = clusterPolicy({
  match: { resources: { kinds: ['Pod'], selector: { matchLabels: { app: 'web' } } } },
  mutate: {
    patchStrategicMerge: {
      metadata: { labels: { team: 'a' } },
      spec: { containers: [{ '(name)': '*', env: [{ name: 'GREETING', value: 'from a policy' }] }] },
    },
  },
});

const uidOf = async (name) => (await pods.get(name)).metadata.uid;
const isGone = async (name) => (await pods.list({ fieldSelector: `metadata.name=${name}` })).items.length === 0;

describe.runIf(has('OpenTofu')).concurrent('OpenTofu', { timeout: 300_000 }, () => {
  const kubeconfig = `${scratchDirectory()}/kubeconfig`;
  let daemon;
  beforeAll(async () => {
    daemon = await startAgent();
    writeFileSync(kubeconfig, await succeed('kubeconfig'), { mode: 0o600 });
    await succeed('apply', '-f', manifestFile(POLICY));
  });
  afterAll(async () => {
    await succeed('delete', 'clusterpolicies', '--all');
    await stopAgent(daemon);
  });

  test('a Pod with unknown values, and with what a policy adds, is made, changed, replaced and deleted', async () => {
    const tofu = await workspace();
    const apply = async ({ tier, word, cpu }) => {
      const web = resource('web', {
        image: 'terraform_data.tier.output.image',
        metadata: 'labels = { app = "web", tier = terraform_data.tier.output.name }',
        container: `resources { limits = { cpu = "${cpu}" } }
          dynamic "env" {
            for_each = terraform_data.words.output
            content {
              name  = env.key
              value = env.value
            }
          }`,
      });
      tofu.write(
        'main.tf',
        `resource "terraform_data" "tier" { input = { name = "${tier}", image = "${BUSYBOX}" } }
        resource "terraform_data" "words" { input = { WORD = "${word}" } }
        ${web}`,
      );
      return (await tofu.apply()).output;
    };
    await apply({ tier: 'a', word: 'one', cpu: '0.5' });
    const { metadata, status } = await pods.get('web');
    expect(status.phase).toBe('Running');
    await untilLogged('web', 'one from a policy');
    await tofu.expectNoChange();

    expect(await apply({ tier: 'b', word: 'one', cpu: '0.25' })).toContain('0 added, 2 changed, 0 destroyed');
    expect(await pods.get('web')).toMatchObject({
      metadata: { uid: metadata.uid, labels: { tier: 'b', team: 'a' } },
      spec: { containers: [{ resources: { limits: { cpu: '250m' } } }] },
    });

    expect(await apply({ tier: 'b', word: 'two', cpu: '0.25' })).toContain('kubernetes_pod.web must be replaced');
    await untilLogged('web', 'two from a policy');
    expect(tofu.instances().web.metadata[0].uid).toBe(await uidOf('web'));

    await tofu.apply('-destroy');
    expect([await isGone('web'), tofu.instances()]).toEqual([true, {}]);
  });

  test('a Pod is read by name, by labels and in a list, and imported with no change to its export', async () => {
    const texts = fc.sample(awkwardText, { seed: 8, numRuns: 300 });
    const annotations = Object.fromEntries(texts.map((text, at) => [`t${at}`, text]));
    const metadata = { name: 'terraform-example', labels: { app: 'example' }, annotations };
    await create({ ...pod('', shell(SCRIPT)), metadata });
    const { podIP } = await statusOf(metadata.name, READY);

    const tofu = await workspace();
    const exported = await succeed('terraform', 'export', 'pod/terraform-example');
    tofu.write('pod.tf', exported.replace('"terraform_example"', '"example"'));
    await tofu.run('fmt -check pod.tf');
    await tofu.run('import kubernetes_pod.example default/terraform-example');
    tofu.write(
      'main.tf',
      `${READ_EXAMPLE}
      data "kubernetes_pod_v1" "labelled" {
        metadata { labels = { app = "example" } }
      }
      data "kubernetes_pod" "missing" {
        metadata { name = "missing" }
      }
      data "kubernetes_pods" "listed" { label_selector = "app in (example)" }`,
    );
    const { output } = await tofu.apply();
    expect(output).toMatch(/No changes.*Warning: Pod not found with data.kubernetes_pod.missing/);
    const read = tofu.instances('data');
    const expected = {
      id: 'default/terraform-example',
      status: 'Running',
      pod_ip: podIP,
      metadata: [metadata],
      spec: [{ container: [{ image: BUSYBOX, volume_mount: [] }], volume: [] }],
      conditions: expect.arrayContaining([expect.objectContaining({ type: 'Ready', status: 'True' })]),
      container_statuses: [{ name: 'main', ready: true, restart_count: 0 }],
    };
    expect(read).toMatchObject({ test: expected, labelled: expected, listed: { pods: [expected] } });
    expect(read.missing).toMatchObject({ id: 'default/missing', spec: null, status: null });
  });

  test('a mistake shows in the plan, at its line', async () => {
    const tofu = await workspace();
    const text = resource('wrong', { container: 'port { container_port = 70000 }', spec: 'dns_policy = "none"' });
    tofu.write('main.tf', text);
    const { status, output } = await tofu.start('plan');
    expect(status).toBe(1);
    expect(output).toMatch(/port\[0\].container_port .* line 12, .* 12: port { container_port = 70000 } .*65535/);
    expect(output).toMatch(/spec\[0\].dns_policy .* line 14, .* 14: dns_policy = "none" .*ClusterFirst/);
  });

  test('a creation that fails or times out shows why, and leaves a tainted Pod', async () => {
    const tofu = await workspace();
    const late = resource('late', { spec: GATE, more: 'timeouts { create = "1s" }' });
    const failing = await succeed('terraform', 'export', manifestFile(pod('failing', shell('exit 3'))));
    tofu.write('main.tf', withLine(failing, 'target_state = ["Succeeded"]') + late);
    const { status, output } = await tofu.start('apply -auto-approve');
    expect(status).toBe(1);
    expect(output).toMatch(/late did not become Running: timed out after 1s, still Pending/);
    expect(output).toMatch(/failing did not become Succeeded: it has Failed.* main exited with 3.* Events: Normal /);
    for (const name of ['late', 'failing']) {
      expect(tofu.instances()[name]).toMatchObject({ isTainted: true, metadata: [{ uid: await uidOf(name) }] });
    }
  });

  test('after Ctrl-C the state has the Pod that was being waited for', async () => {
    const tofu = await workspace();
    tofu.write('main.tf', resource('held', { spec: GATE }));
    const running = tofu.start('apply -auto-approve');
    const uid = await eventually(() => uidOf('held'));
    running.interrupt();
    expect(await running).toMatchObject({ status: 1, output: expect.stringContaining('Running: interrupted') });
    expect(tofu.instances().held).toMatchObject({ isTainted: true, metadata: [{ uid }] });
  });

  test('with the API down or silent, or a wrong credential, the error says so and the state stays', async () => {
    const { server, ca, cert, key, serverName } = (await readKubeconfig([kubeconfig])).access;
    const remote = { KUBE_HOST: server, KUBE_CLUSTER_CA_CERT_DATA: ca, KUBE_TLS_SERVER_NAME: serverName };
    const tofu = await workspace();
    const more = 'target_state = ["Pending"]\n timeouts { delete = "1s" }';
    tofu.write('main.tf', resource('kept', { spec: GATE, more }));
    await tofu.run('apply -auto-approve', { ...remote, KUBE_CLIENT_CERT_DATA: cert, KUBE_CLIENT_KEY_DATA: key });
    const before = tofu.instances();

    const [down, silent] = [scratchDirectory(), scratchDirectory()];
    const listener = createServer().unref();
    await once(listener.listen(`${silent}/api.sock`), 'listening');
    const expectFailure = async (cause, env, flags = '') => {
      const result = await tofu.start(`destroy -auto-approve ${flags}`.trim(), env);
      expect(result).toMatchObject({ status: 1, output: expect.stringMatching(cause) });
      expect(tofu.instances()).toEqual(before);
    };
    await expectFailure(/cannot reach the API at .*ENOENT.*Start lxpod's daemon/, { LXPOD_RUN_DIR: down });
    writeFileSync(`${down}/ca.crt`, ca);
    const trusting = { ...remote, KUBE_CLUSTER_CA_CERT_DATA: '', SSL_CERT_FILE: `${down}/ca.crt` };
    await expectFailure(/refused the credential: 401 Unauthorized/, { ...trusting, KUBE_TOKEN: 'wrong' });
    await expectFailure(/api.sock timed out: no answer/, { LXPOD_RUN_DIR: silent }, '-refresh=false');
    listener.close();
    expect(await uidOf('kept')).toBe(before.kept.metadata[0].uid);
  });

  test('neither a saved plan nor a state, old or new, makes its Pod on another server', async (context) => {
    const stranger = await startApi();
    context.onTestFinished(() => stranger.close());
    const [cluster, vanished] = [{ KUBE_CONFIG_PATH: kubeconfig }, { LXPOD_RUN_DIR: stranger.root }];
    const tofu = await workspace();
    const expectRefusal = async (line, cause) =>
      expect(await tofu.start(line, vanished)).toMatchObject({ status: 1, output: expect.stringMatching(cause) });
    const spec = `${GATE}\n termination_grace_period_seconds = 1234567890123456789`;
    tofu.write('main.tf', resource('placed', { spec, more: 'target_state = ["Pending"]' }));
    await tofu.run('plan -out=saved', cluster);
    await expectRefusal('apply saved', /server.address: was .*https:.* but now .*api.sock/);
    await tofu.run('apply -auto-approve', cluster);
    expect((await pods.get('placed')).spec.terminationGracePeriodSeconds).toBe(1234567890123456789n);
    await expectRefusal('apply -auto-approve', /default.placed was made on https:.* now leads to the local API/);

    const state = readFileSync(`${tofu.directory}/terraform.tfstate`, 'utf8');
    expect(state).toMatch(/"termination_grace_period_seconds": ?1234567890123456789\b/);
    tofu.write(
      'terraform.tfstate',
      state.replace(/("schema_version": ?)2/, '$11').replace(/"server": ?\{[^}]*\},/, ''),
    );
    await expectRefusal('apply -auto-approve', 'too old to say which server');
    expect((await tofu.run('apply -auto-approve', cluster)).output).toContain('0 added, 0 changed, 0 destroyed');
    expect(tofu.instances().placed.server.address).toMatch(/^https:/);
    expect((await stranger.pods.list()).items).toEqual([]);
  });

  test("HashiCorp's kubernetes_manifest plans and applies built-in and custom kinds", async () => {
    const tofu = await workspace({ provider: 'hashicorp', settings: `config_path = "${kubeconfig}"` });
    const declare = (name, object) =>
      tofu.write(
        `${name}.tf.json`,
        JSON.stringify({ resource: { kubernetes_manifest: { [name]: { manifest: object } } } }),
      );
    const metadata = { name: 'declared', namespace: 'default' };
    const limits = { cpu: '500m', memory: '64Mi' };
    const container = {
      name: 'main',
      image: BUSYBOX,
      resources: { limits },
      livenessProbe: { tcpSocket: { port: 80 } },
    };
    declare('note', { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { text: 'hi' } });
    declare('template', {
      apiVersion: 'v1',
      kind: 'PodTemplate',
      metadata,
      template: { spec: { containers: [container] } },
    });
    // The provider needs a kind's CRD before it can plan an object of that kind.
    await succeed('apply', '-f', manifestFile(convertedCrd()));
    declare('kiln', kiln('declared', 'v2', { source: 'gas', flames: 2 }, metadata));
    expect((await tofu.apply()).output).toContain('3 added');
    expect(JSON.parse(await succeed('get', 'kiln', 'declared', '-o', 'json')).spec).toMatchObject({ flames: 2 });
    await tofu.expectNoChange();
    expect((await tofu.run('destroy -auto-approve')).output).toContain('3 destroyed');
    await succeed('delete', 'crd', 'kilns.example.com');
  });

  test("HashiCorp's provider creates, reads and deletes Pods, and lxpod's takes its state over", async () => {
    const tofu = await workspace({ provider: 'hashicorp', settings: `config_path = "${kubeconfig}"` });
    const container = 'security_context { run_as_user = 7 }\n port { container_port = 80 }';
    const staying = resource('staying', { container });
    tofu.write(
      'main.tf',
      `${staying}${resource('leaving')}
      data "kubernetes_pod" "read" {
        metadata { name = kubernetes_pod.leaving.metadata[0].name }
      }`,
    );
    await tofu.apply();
    expect(tofu.instances('data').read).toMatchObject({
      status: 'Running',
      metadata: [{ uid: await uidOf('leaving') }],
    });
    tofu.write('main.tf', staying);
    expect((await tofu.apply()).output).toContain('0 added, 0 changed, 1 destroyed');
    expect(await isGone('leaving')).toBe(true);

    await tofu.run(`state replace-provider -auto-approve ${SOURCES.hashicorp} ${SOURCES.lxpod}`);
    await tofu.use('lxpod');
    await tofu.expectNoChange();
  });
});
