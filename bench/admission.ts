// The CPU time that policies add to admitting a Pod that they all pass.
//
//   npx tsx bench/admission.ts POLICY...
import { findBuiltInResource } from '../src/kube/machinery/schema/catalog.ts';
import { createResolver } from '../src/kube/policy/engine/resolver.ts';
import { createSeeds } from '../src/kube/policy/fuzz/fuzz.ts';
import { loadPolicies } from '../src/kube/policy/loader/load.ts';
import { dryRunCreate } from '../src/kube/policy/offline/dry-run.ts';

const ROUNDS = 1000;
const { set } = await loadPolicies(process.argv.slice(2));
const pod = createSeeds(findBuiltInResource('v1', 'Pod')).at(-1);
const options = { resolver: createResolver() };

function milliseconds(policies) {
  const start = process.cpuUsage();
  for (let round = 0; round < ROUNDS; round++) dryRunCreate({ ...set, policies }, pod, options);
  const { user, system } = process.cpuUsage(start);
  return (user + system) / 1000 / ROUNDS;
}

// The first pass warms the compiler up.
milliseconds(set.policies);
const added = milliseconds(set.policies) - milliseconds([]);
const passed = dryRunCreate(set, pod, options).results.filter(({ status }) => status === 'pass');
console.log(`${set.policies.length} policies, ${passed.length} rules passed: ${added.toFixed(2)} ms a Pod`);
