import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { exportPods, exportWarnings } from '../../../../src/addons/terraform/export.ts';
import { quote } from '../../../../src/addons/terraform/hcl.ts';
import { configMap, pod, startApi } from '../../../support/api.ts';
import { command } from '../../../support/command.ts';

let api;
beforeAll(async () => (api = await startApi()));
afterAll(() => api.close());

const WEB = `resource "kubernetes_pod" "web" {
  metadata {
    name      = "web"
    namespace = "default"

    labels = {
      "a.example/b" = "c"
      "for"         = "x"
    }
  }

  spec {
    container {
      name  = "main"
      image = "busybox:1.36"
    }
  }
}
`;

test.each([
  ['a "b"\n\\', String.raw`"a \"b\"\n\\"`],
  ['${a} %{if} $a 5%', '"$${a} %%{if} $a 5%"'],
  ['$${a}', '"$$\\u007ba}"'],
  ['\x1b\u202E\u00A0😀', '"\\u001b\\u202e\\u00a0😀"'],
])('%j is written as %s', (text, written) => {
  expect(quote(text)).toBe(written);
});

test('each resource gets a unique label that is valid in HCL', () => {
  const labels = exportPods(['a.b', 'a-b', '1st'].map((name) => pod(name))).match(/(?<=_pod" ")\w+/g);
  expect(labels).toEqual(['a_b', 'a_b_2', 'pod_1st']);
});

test('warns about what a configuration cannot express', () => {
  const lossy = pod('a', {}, { finalizers: ['a.example/hold'], annotations: { a: 'e\u0301' } });
  expect(exportWarnings(lossy)).toEqual(['its finalizers are left out', expect.stringContaining('composed form')]);
});

describe.concurrent('lxpod terraform', () => {
  test('export prints the same for a manifest and for its stored Pod', async () => {
    const web = pod('web', { dnsPolicy: 'ClusterFirst' }, { labels: { 'a.example/b': 'c', for: 'x' } });
    await api.pods.create(web);
    expect(await command(api, 'terraform export pod/web')).toEqual({ status: 0, stdout: WEB, stderr: '' });
    expect(await command(api, 'terraform export - -n default', { input: [web, configMap('c')] })).toEqual({
      status: 0,
      stdout: WEB,
      stderr: expect.stringContaining('the kind "ConfigMap" is not Pod, so this is left out'),
    });
  });

  test('export prints nothing if a Pod has a mistake', async () => {
    expect(await command(api, 'terraform export -', { input: [pod('a'), pod('b', { hostNetwrk: true })] })).toEqual({
      status: 1,
      stdout: '',
      stderr: expect.stringMatching(/:\d+.*hostNetwrk/),
    });
  });

  test('export reports a misspelt kind as an error, instead of skipping it as another kind', async () => {
    expect(await command(api, 'terraform export -', { input: [pod('a'), { ...pod('b'), kind: 'POD ' }] })).toEqual({
      status: 1,
      stdout: '',
      stderr: expect.stringContaining('there is no kind "POD " in "v1"'),
    });
  });

  test("install uses the user's plugin directory, whatever its name holds", async () => {
    const HOME = `${api.root}/a "b" $c`;
    const { status, stdout, stderr } = await command(api, 'terraform install', { env: { HOME } });
    expect([status, stdout]).toEqual([0, expect.stringContaining('source = "lxpod.local/lxpod/kubernetes"')]);
    const [, wrapper] = /^Installed (.*)/.exec(stderr);
    expect(wrapper).toContain(`${HOME}/.terraform.d/plugins/lxpod.local/lxpod/kubernetes/`);
    expect(spawnSync(wrapper, { env: {}, encoding: 'utf8' })).toMatchObject({
      status: 2,
      stderr: expect.stringContaining('this is a plugin'),
    });
  });

  test('install says why it cannot', async () => {
    writeFileSync(`${api.root}/file`, '');
    expect(await command(api, 'terraform install --dir file')).toEqual({
      status: 1,
      stdout: '',
      stderr: expect.stringMatching(/cannot install the provider in .*file: ENOTDIR/),
    });
  });
});
