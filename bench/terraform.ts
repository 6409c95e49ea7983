// `tofu apply` with lxpod's provider and with HashiCorp's, both on the local API over TLS.
//
//   test/host/run incus -- npx tsx bench/terraform.ts
import { rmSync, writeFileSync } from 'node:fs';
import { stopDaemon } from '../test/e2e/support/auto-start.ts';
import { scratchDirectory } from '../test/e2e/support/host.ts';
import { manifestFile, succeed } from '../test/e2e/support/lxpod.ts';
import { IDLE, pod, shell } from '../test/e2e/support/pods.ts';
import { READ_EXAMPLE, workspace } from '../test/support/tofu.ts';
import { describeMachine, measureInterleaved, report, timed } from './measure.ts';

const idle = (name) => manifestFile(pod(name, shell(`trap exit TERM; ${IDLE}`)));

/** Each sample starts from an empty state. */
async function compare(title, configuration, cleanUp) {
  const contenders = {};
  for (const provider of ['lxpod', 'hashicorp']) {
    const tofu = await workspace({ provider, settings: `config_path = "${kubeconfig}"` });
    tofu.write('main.tf', configuration);
    contenders[provider] = async () => {
      const sample = await timed(() => tofu.apply());
      rmSync(`${tofu.directory}/terraform.tfstate`);
      await cleanUp?.();
      return sample;
    };
  }
  report(title, await measureInterleaved(contenders), { against: 'hashicorp' });
}

console.log(describeMachine());
const kubeconfig = `${scratchDirectory()}/kubeconfig`;
writeFileSync(kubeconfig, await succeed('kubeconfig'), { mode: 0o600 });
await succeed('apply', '-f', idle('terraform-example'));
await succeed('wait', 'pod/terraform-example', '--for=condition=Ready');

await compare('Reading a Pod', READ_EXAMPLE);
const resource = await succeed('terraform', 'export', idle('new'));
await compare('Creating a Pod', resource, () => succeed('delete', 'pod', 'new'));

await succeed('delete', 'pods', '--all');
stopDaemon();
