#!/usr/bin/env node
// The CPU time that policies add to admitting a Pod that they all pass.
//
//   node bench/admission.js POLICY...
import { loadSources } from '../scripts/load-sources.js';

const ROUNDS = 1000;
const modules = ['policy/load', 'policy/review', 'policy/environment', 'policy/fuzz/seeds', 'manifest/catalog'];
const lxpod = await loadSources(modules.map((name) => `src/${name}.ts`));
const { set } = await lxpod.loadPolicies(process.argv.slice(2));
const pod = lxpod.seedsOf(lxpod.builtInResource('v1', 'Pod')).at(-1);
const options = { environment: lxpod.environmentOf() };

function milliseconds(policies) {
  const start = process.cpuUsage();
  for (let round = 0; round < ROUNDS; round++) lxpod.reviewObject({ ...set, policies }, pod, options);
  const { user, system } = process.cpuUsage(start);
  return (user + system) / 1000 / ROUNDS;
}

// The first pass warms the compiler up.
milliseconds(set.policies);
const added = milliseconds(set.policies) - milliseconds([]);
const passed = lxpod.reviewObject(set, pod, options).results.filter(({ status }) => status === 'pass');
console.log(`${set.policies.length} policies, ${passed.length} rules passed: ${added.toFixed(2)} ms a Pod`);
