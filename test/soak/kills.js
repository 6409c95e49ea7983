import { setTimeout as sleep } from 'node:timers/promises';
import { randomFor } from './random.js';

/** Kills the daemon again and again: mostly while it works, and one time in five while it starts and recovers. */
export async function killRepeatedly(node, { seed, kills }) {
  const random = randomFor(seed, 'kills');
  let startMs = 500;
  for (let count = 0; count < kills; count++) {
    // Kubelet takes a moment to connect again.
    await sleep(random.below(node.kubelet ? 4000 : 1200));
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
  }
}
