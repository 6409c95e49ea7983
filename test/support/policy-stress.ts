// Evaluates damaged policies on damaged objects. Any result is acceptable, but nothing may crash.
import { LxpodError } from '../../src/base/errors.ts';
import { findBuiltInResource } from '../../src/kube/machinery/schema/catalog.ts';
import { readManifests } from '../../src/kube/manifest/read.ts';
import { pathsIn, valueAt, withValue } from '../../src/kube/policy/engine/paths.ts';
import { createRequest } from '../../src/kube/policy/engine/request.ts';
import { createResolver, staticLookups } from '../../src/kube/policy/engine/resolver.ts';
import { randomEdit } from '../../src/kube/policy/fuzz/edits.ts';
import { listFields } from '../../src/kube/policy/fuzz/fields.ts';
import { createSeeds } from '../../src/kube/policy/fuzz/fuzz.ts';
import { defaultDictionary } from '../../src/kube/policy/fuzz/known-values.ts';
import { Random } from '../../src/kube/policy/fuzz/random.ts';
import { compilePolicyObject, toPolicySet } from '../../src/kube/policy/loader/compile.ts';
import { expressionOf, pairOf, PARAMETERS } from './admission-pairs.ts';
import { WEAKENED } from './weakened-policies.ts';

export const OBJECTS_PER_POLICY = 50;

const JUNK = [
  undefined,
  null,
  true,
  0,
  -1,
  1.5,
  1e300,
  '',
  '*',
  '?*',
  '!',
  '>=1Gi',
  '1-2',
  '$(./../x)',
  '__proto__',
  'constructor',
  '\ud800',
  [],
  {},
  [null],
  [[]],
  { '': 1 },
];
const FRAGMENTS =
  String.raw`{{ }} ( ) [ ] { } . .? ' " \ | || && ! @ * [*] [] [?0] , : - 0 1e999 null =( X( +( ^( <( request.object element keys(@) to_number(@) length(@) size( has( dyn( Object{ variables. .map(x,x) .all(`.split(
    ' ',
  );
/** Matches JavaScript's own error messages, which mean a bug in lxpod rather than bad input. */
const CRASH =
  /Cannot (?:read|set|convert|destructure|use 'in')|is not (?:a function|iterable|defined)\b|Maximum call stack|Invalid (?:array|string) length/;

const KINDS = ['v1 Pod', 'v1 Pod', 'v1 Pod', 'apps/v1 Deployment', 'batch/v1 CronJob', 'v1 Service', 'v1 ConfigMap'];
const documents = WEAKENED.flatMap(({ sound, weak }) => [sound, weak]).map((text) =>
  readManifests(text, '').manifests.map(({ object }) => object),
);
const tokens = defaultDictionary();
const resolver = createResolver(staticLookups([PARAMETERS]));

function damaged(random, root, under) {
  const path = random.pick(pathsIn(valueAt(root, under), under)) ?? under;
  const old = valueAt(root, path);
  const splice = (text) => {
    const at = random.below(text.length + 1);
    return text.slice(0, at) + random.pick(random.below(3) ? FRAGMENTS : tokens) + text.slice(at + random.below(4));
  };
  const choice = random.below(6);
  if (choice === 0 && typeof path.at(-1) === 'string')
    return withValue(
      withValue(root, path, undefined),
      [...path.slice(0, -1), random.pick(['', '=', 'X', '+', '^', '<']) + `(${path.at(-1)})`],
      old,
    );
  if (choice === 1) return withValue(root, path, valueAt(root, random.pick(pathsIn(root))));
  if (choice === 2 && path.at(-1) === 'expression')
    return withValue(root, path, expressionOf(random, 'bool', 3).replaceAll('POD', 'object'));
  return withValue(root, path, typeof old === 'string' && choice < 5 ? splice(old) : random.pick(JUNK));
}

export function requestsOf(seed, count) {
  const random = new Random(seed);
  const types = KINDS.map((name) => findBuiltInResource(...name.split(' '))).map((type) => ({
    type,
    places: listFields(type.schema),
  }));
  return Array.from({ length: count }, () => {
    const { type, places } = random.pick(types);
    let object = random.pick(createSeeds(type, 'default'));
    for (let edits = random.below(6); edits > 0; edits--) {
      const { path, value } = randomEdit(places, tokens, random);
      object = withValue(object, path, value);
    }
    for (let faults = random.below(3); faults > 0; faults--) object = damaged(random, object, ['spec']);
    return createRequest(object, type);
  });
}

/** Generates the policies of one seed and, if they compile, evaluates some requests. Returns the results' statuses. */
export function stress(seed, requests) {
  const random = new Random(seed);
  const { policy, binding } = pairOf(random, 'generated');
  let sources = random.below(4)
    ? random.pick(documents)
    : [policy, withValue(binding, ['spec', 'matchResources'], undefined)];
  for (let faults = 1 + random.below(3); faults > 0; faults--) {
    const at = random.below(sources.length);
    sources = sources.with(at, damaged(random, sources[at], ['spec']));
  }
  const parts = sources.map((source) => compilePolicyObject(source).compiled);
  if (parts.includes(undefined)) return undefined;
  const { policies, attachments } = toPolicySet(parts);
  const phases = policies.flatMap(({ mutate, validate, generate }) => [mutate, validate, generate]).filter(Boolean);
  return Array.from({ length: OBJECTS_PER_POLICY }, () => random.pick(requests)).flatMap((request) =>
    phases.flatMap((phase) => {
      const results = attempt(() => phase({ request, resolver, attachments }));
      const crash = results.find(({ message }) => CRASH.test(message));
      if (crash) throw new Error(`${crash.message}\n${JSON.stringify({ sources, object: request.object })}`);
      return results.map(({ status }) => status);
    }),
  );
}

function attempt(work) {
  try {
    return work();
  } catch (error) {
    if (error instanceof LxpodError) return [{ status: 'error', message: error.message }];
    throw error;
  }
}
