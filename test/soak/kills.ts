import { setTimeout as sleep } from 'node:timers/promises';
import { randomFor } from '../support/random.ts';

/** Kills the daemon repeatedly: usually while it works, and one time in five while it starts and recovers. */
export async function killRepeatedly(node, { seed, kills }) {
  const random = randomFor(seed, 'kills');
  let startMs = 500;
  for (let count = 0; count < kills; count++) {
    // Kubelet needs a moment to reconnect, and everything takes longer on a busy host.
    await sleep(random.below((node.kubelet ? 3000 : 0) + 2 * startMs));
    await node.kill();
    for (; count + 1 < kills && random.below(5) === 0; count++) {
      node.launch();
      await sleep(random.below(startMs));
      await node.kill();
    }
    const launched = performance.now();
    node.launch();
    await node.serving();
    startMs = performance.now() - launched;
    if (count % 20 === 19) console.log(`${count + 1} kills so far`);
  }
}
