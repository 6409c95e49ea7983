// lxpod and containerd in turn, on the same images. crictl must be on the PATH.
//
//   test/host/run incus containerd -- node bench/runtime.js [start] [remove] [exec] [many] [log] [pull]
import { describeMachine } from './measure.js';
import { startContenders } from './runtime/contenders.js';
import { many } from './runtime/many-pods.js';
import { exec, log, remove, start } from './runtime/one-pod.js';
import { pull } from './runtime/pull.js';

const PARTS = { start, remove, exec, many, log, pull };
const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(PARTS);
const unknown = chosen.find((name) => !Object.hasOwn(PARTS, name));
if (unknown) throw new Error(`${unknown} is none of: ${Object.keys(PARTS).join(', ')}`);

const { contenders, stop } = await startContenders();
console.log(describeMachine());
try {
  for (const name of chosen) await PARTS[name](contenders);
} finally {
  await stop();
}
