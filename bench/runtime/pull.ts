// The time to pull and unpack an image of 500 MB, from a registry on loopback.
import { writeFileSync } from 'node:fs';
import { run, runAsync } from '../../test/e2e/support/host.ts';
import { startRegistry } from '../../test/support/registry.ts';
import { bulkyImage } from '../bulky-image.ts';
import { compare, timed } from '../measure.ts';

const CLIENTS = {
  containerd: { program: 'ctr', pull: ['image', 'pull', '--plain-http'], remove: ['image', 'rm', '--sync'] },
  lxpod: { program: 'lxpod', pull: ['image', 'pull'], remove: ['image', 'remove'] },
};

export async function pull(contenders) {
  const registry = await startRegistry();
  const image = registry.push('large:1', bulkyImage(500));
  writeFileSync('/etc/containers/registries.conf', `[[registry]]\nlocation = "${registry.host}"\ninsecure = true\n`);
  const sample = async ({ name }) => {
    const client = CLIENTS[name];
    run('sync');
    const time = await timed(() => runAsync(client.program, ...client.pull, image));
    run(client.program, ...client.remove, image);
    return time;
  };
  await compare('Pull and unpack 500 MB', contenders, sample, { rounds: 3 });
  registry.close();
}
