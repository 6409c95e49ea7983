// Sends generated ValidatingAdmissionPolicies and objects to the API server of kubectl's current context and to lxpod,
// and compares the results and messages. Use a throwaway cluster: the policies stay there.
//
//   npx tsx scripts/compare-admission.ts [--count 200] [--seed 1]
import { setTimeout } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { createResolver, staticLookups } from '../src/kube/policy/engine/resolver.ts';
import { Random } from '../src/kube/policy/fuzz/random.ts';
import { compilePolicyObject, toPolicySet } from '../src/kube/policy/loader/compile.ts';
import { dryRunCreate } from '../src/kube/policy/offline/dry-run.ts';
import { pairOf, PARAMETERS } from '../test/support/admission-pairs.ts';
import { connect } from './connect-cluster.ts';

const { values: flags } = parseArgs({
  options: { count: { type: 'string', default: '200' }, seed: { type: 'string', default: '1' } },
});
const send = await connect();
const POLICIES = '/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies';
const BINDINGS = '/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings';

/** Drops the text of an expression's error, which differs between implementations. */
const gist = (message) =>
  /resulted in error/.test(message) ? 'error' : message.replace(/^failed to configure binding: /, '');

async function theirs({ object }) {
  const path =
    object.kind === 'Pod' ? '/api/v1/namespaces/default/pods' : '/apis/apps/v1/namespaces/default/deployments';
  const { code, headers, body } = await send('POST', `${path}?dryRun=All`, object);
  if (code === 201) return /ValidatingAdmissionPolicy/.test(headers.warning ?? '') ? 'warned' : 'admitted';
  const [, message] = /denied request: (.*)/s.exec(body.message) ?? [];
  return message === undefined ? `no result: ${body.message}` : `denied: ${gist(message)}`;
}

function ours({ policy, binding, object }) {
  const parts = [policy, binding].map((each) => compilePolicyObject(each));
  const [fault] = parts.flatMap(({ errors }) => errors);
  if (fault) return `invalid: ${fault.message}`;
  const resolver = createResolver(staticLookups([PARAMETERS]));
  const { results } = dryRunCreate(toPolicySet(parts.map(({ compiled }) => compiled)), object, { resolver });
  const failure = results.find(({ status, action }) => (status === 'fail' || status === 'error') && action !== 'Audit');
  return !failure ? 'admitted' : failure.action === 'Warn' ? 'warned' : `denied: ${gist(failure.message)}`;
}

async function install(pair) {
  const { code, body } = await send('POST', POLICIES, pair.policy);
  if (code === 201) await send('POST', BINDINGS, pair.binding);
  else if (code !== 422) throw new Error(body.message);
  return code === 201;
}

await send('POST', '/api/v1/namespaces/default/serviceaccounts', { metadata: { name: 'default' } });
await send('POST', '/api/v1/namespaces/default/configmaps', PARAMETERS);
const random = new Random(Number(flags.seed));
const pairs = [];
let illTyped = 0;
while (pairs.length < Number(flags.count)) {
  const pair = pairOf(random, `pair-${flags.seed}-${pairs.length}`);
  if (await install(pair)) pairs.push(pair);
  else illTyped++;
}

// The server loads policies in the background. Once the last one is in force, all are.
const last = pairOf(random, `last-${flags.seed}`);
const everything = { apiGroups: ['*'], apiVersions: ['*'], operations: ['*'], resources: ['*'] };
last.policy.spec = {
  matchConstraints: { resourceRules: [everything] },
  validations: [{ expression: 'false', message: 'ready' }],
};
last.binding.spec.validationActions = ['Deny'];
await install(last);
while ((await theirs(last)) !== 'denied: ready') await setTimeout(500);

const counts = {};
for (const pair of pairs) {
  const [there, here] = [await theirs(pair), ours(pair)];
  const outcome = there !== here ? 'different' : there === 'denied: error' ? 'denied by an error' : there.split(':')[0];
  counts[outcome] = (counts[outcome] ?? 0) + 1;
  if (there !== here) console.log(JSON.stringify({ there, here, ...pair }));
}
console.log(counts, `(and ${illTyped} policies that the server's type checker refused)`);
process.exit(counts.different ? 1 : 0);
