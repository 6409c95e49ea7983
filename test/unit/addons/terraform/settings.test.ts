import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { afterAll, expect, test, vi } from 'vitest';
import { readSettings, validateSettings } from '../../../../src/addons/terraform/client/settings.ts';
import { UNKNOWN } from '../../../../src/addons/terraform/plugin/values.ts';

const directory = mkdtempSync(`${tmpdir()}/lxpod-settings-`);
afterAll(() => rmSync(directory, { recursive: true }));

const file = `${directory}/kubeconfig`;
const entries = (kind, of) => ['a', 'b'].map((name) => ({ name, [kind]: of(name) }));
const kubeconfig = {
  'current-context': 'a',
  contexts: entries('context', (name) => ({ cluster: name, user: name })),
  clusters: entries('cluster', (name) => ({ server: `https://${name}.example` })),
  users: entries('user', (name) => ({ token: name })),
};
writeFileSync(file, JSON.stringify(kubeconfig));

/** Reads the settings with these variables, and with no other `KUBE` variable. */
function readWithEnv(config, env) {
  for (const name of Object.keys(process.env)) if (name.startsWith('KUBE')) vi.stubEnv(name, undefined);
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  return readSettings(config).finally(() => vi.unstubAllEnvs());
}

test.each([
  [{ config_path: file }, {}, 'a.example a'],
  [{ config_path: file, config_context: 'b' }, { KUBE_CTX: 'a' }, 'b.example b'],
  [{ config_paths: [`${directory}/none`, file], config_context_auth_info: 'b' }, {}, 'a.example b'],
  [{ config_path: file, token: 'c' }, { KUBE_CTX_CLUSTER: 'b' }, 'b.example c'],
  [{}, { KUBE_CONFIG_PATH: file, KUBE_CTX: 'b' }, 'b.example b'],
  [{}, { KUBE_CONFIG_PATHS: `${directory}/none:${file}` }, 'a.example a'],
  [{ host: 'https://c.example' }, { KUBE_HOST: 'https://d.example', KUBE_TOKEN: 'c\n' }, 'c.example c'],
])('%j with %j is the server and token %s', async (config, env, expected) => {
  const { transport, isLocal } = await readWithEnv(config, env);
  await transport.prepare();
  const [host, token] = expected.split(' ');
  expect([isLocal, transport.headers()]).toEqual([false, { host, authorization: `Bearer ${token}` }]);
});

test("no setting means the local API, whatever kubectl's own variable says", async () => {
  expect(await readWithEnv({ host: '', exec: [] }, { KUBECONFIG: file })).toMatchObject({
    isLocal: true,
    transport: { address: expect.stringMatching(/\/api\.sock$/) },
  });
});

test('an unknown setting means no server yet, not the local one', async () => {
  expect(await readWithEnv({ host: UNKNOWN }, {})).toEqual({ isLocal: false, isIgnored: expect.any(Function) });
});

test.each([
  [{ token: 'a' }, {}, 'neither host nor config_path'],
  [{}, { KUBE_CTX: 'a' }, 'neither host nor config_path'],
  [{ config_path: `${directory}/none` }, {}, `the kubeconfig ${directory}/none`],
  [{ config_path: file, config_context: 'c' }, {}, 'has no context "c"'],
  [{ host: 'a.example' }, { KUBE_INSECURE: 'yes' }, 'KUBE_INSECURE must be true or false'],
  [{ config_path: file, config_paths: [file] }, {}, 'are both set'],
  [{ ignore_labels: ['('] }, {}, 'ignore_labels has "("'],
])('%j with %j is refused', async (config, env, message) => {
  await expect(async () => (validateSettings(config), await readWithEnv(config, env))).rejects.toThrow(message);
});
