// Evaluates damaged policies on damaged objects, and reports each crash or hang with the seed that repeats it.
//
//   nice npx tsx scripts/stress-policies.ts [--pairs 1000000] [--seed 1]
import { parseArgs } from 'node:util';
import { Script } from 'node:vm';
import { OBJECTS_PER_POLICY, requestsOf, stress } from '../test/support/policy-stress.ts';

const HANG_MS = 120_000;
const { values: flags } = parseArgs({
  options: { pairs: { type: 'string', default: '1000000' }, seed: { type: 'string', default: '1' } },
});
const requests = requestsOf(1, 3000);
// Only a script's timeout can interrupt code that never yields.
const watched = new Script('step()');

const counts = { pairs: 0, policies: 0, refusedPolicies: 0, crashes: 0 };
for (let seed = Number(flags.seed); counts.pairs < Number(flags.pairs); seed++) {
  if (seed % 2000 === 0) console.error(`${counts.pairs} pairs so far, ${counts.crashes} crashes`);
  try {
    globalThis.step = () => stress(seed, requests);
    const statuses = watched.runInThisContext({ timeout: HANG_MS });
    counts[statuses ? 'policies' : 'refusedPolicies']++;
    if (statuses) counts.pairs += OBJECTS_PER_POLICY;
    for (const status of statuses ?? []) counts[status] = (counts[status] ?? 0) + 1;
  } catch (error) {
    counts.crashes++;
    console.log(`--seed ${seed}: ${error.stack}`);
  }
}
console.log(counts);
process.exitCode = counts.crashes > 0 ? 1 : 0;
