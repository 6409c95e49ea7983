// The time to pull and unpack an image of 500 MB, beside containerd, from a registry on loopback.
//
//   test/host/run containerd -- node bench/pull.js
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { run } from '../test/e2e/support/host.js';
import { startRegistry } from '../test/support/registry.js';
import { bulkyImage } from './bulky-image.js';
import { describeMachine, inTurns, report, timed } from './measure.js';

const registry = await startRegistry();
const name = registry.push('large:1', bulkyImage(500));
writeFileSync('/etc/containers/registries.conf', `[[registry]]\nlocation = "${registry.host}"\ninsecure = true\n`);

const pulling =
  ([program, ...args], remove) =>
  async () => {
    run('sync');
    const time = await timed(() => promisify(execFile)(program, [...args, name], { maxBuffer: Infinity }));
    run(program, ...remove, name);
    return time;
  };

console.log(describeMachine());
const contenders = {
  containerd: pulling(['ctr', 'image', 'pull', '--plain-http'], ['image', 'rm', '--sync']),
  lxpod: pulling(['lxpod', 'image', 'pull'], ['image', 'remove']),
};
report('Pull and unpack 500 MB', await inTurns(contenders, { rounds: Number(process.env.ROUNDS ?? 5) }), {
  against: 'containerd',
});
registry.close();
