// Sends damaged objects to the API server of kubectl's current context and to lxpod's rules, and compares the results,
// the blamed fields and the defaults. Use a throwaway cluster: it creates a CRD, and with --updates other objects too.
//
//   npx tsx scripts/compare-check/compare.ts [--count 5000] [--seed 1] [--kind KIND] [--updates] [--verbose] [FILE...]
import { readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import fc from 'fast-check';
import { decode } from '../../src/kube/machinery/decode/decode.ts';
import { Field } from '../../src/kube/machinery/field.ts';
import { Catalog } from '../../src/kube/machinery/schema/catalog.ts';
import { resolveRef } from '../../src/kube/machinery/schema/schema.ts';
import { readManifests } from '../../src/kube/manifest/read.ts';
import { decodeAndValidate } from '../../src/kube/validation/create.ts';
import { dropDisabledFields } from '../../src/kube/validation/feature-gates.ts';
import { validateUpdate } from '../../src/kube/validation/validate.ts';
import { connect } from '../connect-cluster.ts';
import { damager } from './damage.ts';

const root = `${import.meta.dirname}/../..`;
const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    count: { type: 'string', default: '5000' },
    seed: { type: 'string', default: '1' },
    kind: { type: 'string' },
    updates: { type: 'boolean' },
    verbose: { type: 'boolean' },
  },
});

/** Rejections that come from what a cluster holds or how it is set up, which no manifest shows. */
const CLUSTER_STATE =
  /not configured (on this cluster|for dual-stack)|failed to allocate|already allocated|not in the valid range/;
/** What the server adds when it stores an object, as opposed to when it decodes one. */
const ADDED = new RegExp(
  '^\\.status|^\\.metadata\\.(uid|name|namespace|generation|creationTimestamp|deletion\\w+|managedFields|finalizers|resourceVersion|selfLink|ownerReferences|labels|annotations)' +
    '|^\\.spec\\.(tolerations|priority|preemptionPolicy|serviceAccount(Name)?|clusterIPs?|ipFamil\\w+|healthCheckNodePort|finalizers|dataSource(Ref)?)\\b' +
    '|nodePort$|controller-uid$|job-name$|labelSelector\\.matchExpressions|\\.divisor$|\\.appArmorProfile',
);

function pathOf({ group, apiVersion, namespaced, plural }) {
  return `/${group ? 'apis' : 'api'}/${apiVersion}${namespaced ? '/namespaces/default' : ''}/${plural}`;
}

function* differences(ours, theirs, path = '') {
  if (ADDED.test(path)) return;
  const [a, b] = [ours, theirs].map((value) => value ?? undefined);
  if (typeof (a ?? b) !== 'object' || typeof (b ?? a) !== 'object') {
    if (a !== b && (a || b || !path.endsWith('.name')))
      yield `${path}: ${JSON.stringify(a)} here, ${JSON.stringify(b)} there`;
    return;
  }
  const at = (value, key) => (value && Object.hasOwn(value, key) ? value[key] : undefined);
  for (const key of Object.keys({ ...a, ...b })) yield* differences(at(a, key), at(b, key), `${path}.${key}`);
}

const send = await connect();
const catalog = new Catalog();
const resourceOf = ({ apiVersion, kind }) => catalog.find(apiVersion, kind);
const fixtures = ['objects', 'custom'].map((name) => `${root}/test/support/fixtures/${name}.yaml`);
const bases = [];
for (const file of positionals.length > 0 ? positionals : fixtures) {
  for (const { object } of readManifests(readFileSync(file, 'utf8')).manifests) {
    const resource = resourceOf(object);
    if (object.kind === 'CustomResourceDefinition') {
      catalog.add(decode(object, resource).object);
      await send('POST', pathOf(resource), object);
      await setTimeout(3000);
      if (flags.kind !== object.kind) continue;
    }
    if (!resource || (flags.kind ?? object.kind) !== object.kind) continue;
    delete object.metadata?.namespace;
    bases.push(object);
  }
}

function validateCreation(object) {
  const { errors, known } = decodeAndValidate(object, { catalog, defaultFeatureGates: true, warn: () => {} });
  const answer = send('POST', `${pathOf(known.resource)}?dryRun=All&fieldValidation=Strict`, object);
  return { errors, decoded: known.object, answer };
}

function validateChange(object, stored, subresource) {
  const resource = resourceOf(object);
  const path = [pathOf(resource), stored.metadata.name, subresource].filter(Boolean).join('/');
  object.metadata = { ...stored.metadata, labels: object.metadata?.labels, resourceVersion: undefined };
  const { object: decoded, errors } = decode(object, resource);
  dropDisabledFields(new Field(decoded), () => {});
  const old = decode(stored, resource).object;
  errors.push(...validateUpdate(decoded, { old, resource, subresource }));
  return { errors, answer: send('PUT', `${path}?dryRun=All&fieldValidation=Strict`, object) };
}

// A LimitRange that is stored would change the Pods after it.
const stored = [];
for (const base of flags.updates ? bases.filter(({ kind }) => kind !== 'LimitRange' && kind !== 'Cache') : []) {
  // An object whose owners don't exist would be collected.
  delete base.metadata.ownerReferences;
  stored.push((await send('POST', pathOf(resourceOf(base)), base)).body);
}

// Larger objects have more to go wrong, and are picked more often.
const pool = (flags.updates ? stored.filter(({ kind }) => kind !== 'Status') : bases).flatMap((object) =>
  Array(Math.ceil(JSON.stringify({ ...object, metadata: 0 }).length / 250)).fill(object),
);
const [numbers] = fc.sample(fc.infiniteStream(fc.noBias(fc.nat(2 ** 30 - 1))), {
  seed: Number(flags.seed),
  numRuns: 1,
});
const random = () => numbers.next().value / 2 ** 30;
const damage = damager({ random, resolve: resolveRef });
const counts = {
  valid: 0,
  invalid: 0,
  skipped: 0,
  refused: 0,
  passed: 0,
  blaming: 0,
  otherFields: 0,
  otherDefaults: 0,
};
const kinds = new Set();

async function compareOne() {
  const base = pool[Math.floor(random() * pool.length)];
  const { object, changes } = damage(base, resourceOf(base).schema);
  const { errors, decoded, answer } = flags.updates ? validateChange(object, base) : validateCreation(object);
  const { code, body } = await answer;
  const note = (what, ...details) => {
    counts[what]++;
    if (!flags.verbose && what !== 'refused' && what !== 'passed') return;
    console.log([`${what}: ${base.kind} ${base.metadata.name}`, ...changes, ...details].join('\n    '));
  };
  const aboutNamespace = code === 400 && /namespace of the provided object/.test(body.message);
  if (![200, 201, 400, 422].includes(code) || aboutNamespace || CLUSTER_STATE.test(body.message ?? '')) {
    counts.skipped++;
    return;
  }
  kinds.add(base.kind);
  const ours = errors.map(({ field, message }) => `${field}: ${message}`.slice(0, 200));
  if (code < 300) {
    counts.valid++;
    // The server mounts a token into a Pod unless it is told not to, and drops image volumes.
    const comparable = decoded && (base.kind !== 'Pod' || decoded.spec.automountServiceAccountToken === false);
    const other = comparable && !/"image":\{/.test(JSON.stringify(object)) ? [...differences(decoded, body)] : [];
    if (errors.length > 0) note('refused', ...ours);
    else if (other.length > 0) note('otherDefaults', ...other.slice(0, 3));
    return;
  }
  counts.invalid++;
  if (errors.length === 0) return note('passed', body.message.slice(0, 400));
  const theirs = new Set(body.details?.causes?.map(({ field }) => field).filter((field) => field && field !== '<nil>'));
  if (theirs.size === 0) return;
  counts.blaming++;
  const fields = new Set(errors.map(({ field }) => field));
  const only = (a, b) => [...a].filter((field) => !b.has(field)).join(' ');
  if (only(fields, theirs) || only(theirs, fields))
    note('otherFields', `only here: ${only(fields, theirs)}`, `only there: ${only(theirs, fields)}`);
}

let started = 0;
const worker = async () => {
  while (started++ < Number(flags.count) + counts.skipped) await compareOne();
};
await Promise.all([worker(), worker(), worker()]);

console.log(`
${counts.valid + counts.invalid} objects of ${kinds.size} kinds, and ${counts.skipped} more whose result depends on the cluster
valid: ${counts.valid}, of which ${counts.refused} were refused and ${counts.otherDefaults} got other defaults
invalid: ${counts.invalid}, of which ${counts.passed} passed
the same set of fields was blamed for ${counts.blaming - counts.otherFields} of ${counts.blaming}`);
process.exitCode = counts.refused === 0 && counts.passed <= counts.invalid * 0.005 ? 0 : 1;
