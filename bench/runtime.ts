// lxpod and containerd in turn, on the same images. crictl must be on the PATH.
//
//   test/host/run incus containerd -- npx tsx bench/runtime.ts [start] [remove] [exec] [many] [log] [pull]
import { describeMachine } from './measure.ts';
import { startContenders } from './runtime/contenders.ts';
import { many } from './runtime/many-pods.ts';
import { exec, log, remove, start } from './runtime/one-pod.ts';
import { pull } from './runtime/pull.ts';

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
