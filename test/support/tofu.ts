// Runs the real OpenTofu, with lxpod's provider or HashiCorp's. test/host/install brings both programs.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { TEST_CACHE } from './prerequisites.ts';

const LXPOD = new URL('../../dist/lxpod.js', import.meta.url).pathname;
const HOME = `${TEST_CACHE}/opentofu`;

export const SOURCES = {
  lxpod: 'lxpod.local/lxpod/kubernetes',
  hashicorp: 'registry.terraform.io/hashicorp/kubernetes',
};
export const ANY_PHASE = 'target_state = ["Pending", "Running", "Succeeded", "Failed"]';
export const READ_EXAMPLE = `data "kubernetes_pod" "test" {
  metadata {
    name = "terraform-example"
  }
}
`;

let mirror;

/** A directory for one configuration, after `tofu init`. `settings` go into the provider's block. */
export async function workspace({ provider = 'lxpod', settings = '' } = {}) {
  const scratch = () => mkdtempSync(`${process.env.LAB ?? tmpdir()}/tofu-`);
  if (!mirror) {
    mirror = scratch();
    execFileSync(process.execPath, [LXPOD, 'terraform', 'install', '--dir', mirror], { stdio: 'ignore' });
  }
  const directory = scratch();
  const write = (name, text) => writeFileSync(`${directory}/${name}`, text);
  write('tofurc', '');

  /** Await it for `{ status, output }`. The output is on one line, as OpenTofu wraps it. */
  function start(line, env) {
    const all = { ...process.env, TF_CLI_CONFIG_FILE: `${directory}/tofurc`, TF_CLI_ARGS: '-no-color', ...env };
    const child = spawn(`${HOME}/bin/tofu`, line.split(' '), { cwd: directory, env: all, detached: true });
    child.stdin.end();
    const chunks = { stdout: [], stderr: [] };
    for (const name of Object.keys(chunks)) child[name].on('data', (chunk) => chunks[name].push(chunk));
    const ended = once(child, 'close').then(([status]) => {
      const [stdout, stderr] = Object.values(chunks).map((list) => Buffer.concat(list).toString());
      return { status, stdout, stderr, output: (stdout + stderr).replace(/\s+/g, ' ') };
    });
    return Object.assign(ended, { interrupt: () => process.kill(-Number(child.pid), 'SIGINT') });
  }

  async function run(line, env) {
    const result = await start(line, env);
    if (result.status === 0) return result;
    throw new Error(`tofu ${line} exited with ${result.status}:\n${result.stdout.slice(-6000)}${result.stderr}`);
  }

  async function use(name) {
    write('versions.tf', `terraform {\n required_providers {\n kubernetes = { source = "${SOURCES[name]}" }\n }\n}\n`);
    await run(`init -plugin-dir=${mirror} -plugin-dir=${HOME}/plugins`);
  }

  const configure = (text) => write('provider.tf', `provider "kubernetes" {\n${text}\n}\n`);
  const state = () =>
    JSON.parse(
      (existsSync(`${directory}/terraform.tfstate`) && readFileSync(`${directory}/terraform.tfstate`, 'utf8')) || '{}',
    );
  configure(settings);
  await use(provider);
  return {
    directory,
    write,
    start,
    run,
    use,
    configure,
    apply: (flags = '') => run(`apply -auto-approve ${flags}`.trim()),
    /** Throws, with the plan, if it has a change. */
    expectNoChange: () => run('plan -detailed-exitcode'),
    outputs: () => Object.fromEntries(Object.entries(state().outputs).map(([name, { value }]) => [name, value])),
    /** By name, or by `for_each`'s key: the attributes, and `isTainted`. */
    instances: (mode = 'managed') =>
      Object.fromEntries(
        (state().resources ?? [])
          .filter((resource) => resource.mode === mode)
          .flatMap(({ name, instances }) =>
            instances.map((each) => [
              each.index_key ?? name,
              { ...each.attributes, isTainted: each.status === 'tainted' },
            ]),
          ),
      ),
  };
}

/** Adds a line to each exported resource. */
export const withLine = (hcl, line) => hcl.replace(/^resource .*\{$/gm, `$&\n  ${line}`);

/** An `import` block for each of these instances. */
export const importsOf = (instances) =>
  Object.entries(instances)
    .map(([name, { id }]) => `import {\n to = kubernetes_pod.${name}\n id = "${id}"\n}\n`)
    .join('');
