// Seeded sequences of writes to one object: applies by two managers, with updates and patches by others in between.
import fc from 'fast-check';
import { PATCH_TYPES } from '../../src/kube/types/meta.ts';

const { constantFrom: oneOf } = fc;
/** A map with any of these fields, and always those of `fixed`. */
const some = (fields, fixed = {}) =>
  fc.record({ ...fixed, ...fields }, { requiredKeys: Object.keys(fixed), noNullPrototype: true });
const word = oneOf('a', 'b');
const words = some({ x: word, y: word, 'z.example/z': word });
/** Some of these items in any order, each with what `rest` adds. */
const listOf = (keys, rest, minLength = 0) =>
  fc
    .tuple(fc.shuffledSubarray(keys, { minLength }), fc.array(rest, { minLength: keys.length, maxLength: keys.length }))
    .map(([chosen, more]) => chosen.map((key, at) => ({ ...key, ...more[at] })));
const names = (...list) => list.map((name) => ({ name }));

const metadata = some({
  labels: fc.oneof({ weight: 9, arbitrary: words }, fc.constant(null)),
  annotations: words,
  finalizers: fc.shuffledSubarray(['a.example/1', 'a.example/2', 'a.example/3']),
  ownerReferences: listOf(
    ['1', '2'].map((uid) => ({ uid, apiVersion: 'far.example/v1', kind: 'Far' })),
    some({ blockOwnerDeletion: fc.boolean() }, { name: word }),
  ),
});

const container = some(
  {
    args: fc.subarray(['-a', '-b']),
    env: listOf(names('A', 'B', 'C', 'D'), some({ value: word })),
    ports: listOf(
      [{ containerPort: 80 }, { containerPort: 80, protocol: 'UDP' }, { containerPort: 81, protocol: 'TCP' }],
      some({ hostIP: fc.constant('127.0.0.1') }),
    ),
    resources: some({ limits: some({ cpu: oneOf('500m', 0.5, '1'), memory: oneOf('1Gi', '64Mi') }) }),
    readinessProbe: some({ periodSeconds: oneOf(5, 10) }, { exec: fc.constant({ command: ['true'] }) }),
    tty: fc.boolean(),
  },
  { image: oneOf('x:1', 'x:2') },
);
const labels = fc.constant({ app: 'a' });
const conditions = listOf([{ type: 'A' }, { type: 'B' }], some({ reason: word }, { status: oneOf('True', 'False') }));

const text = { type: 'string' };
const counts = { type: 'object', properties: { m: { type: 'integer' }, n: { type: 'integer' } } };
const keyed = (keys, properties) => ({
  type: 'array',
  'x-kubernetes-list-type': 'map',
  'x-kubernetes-list-map-keys': keys,
  items: { type: 'object', required: [keys[0]], properties },
});
const KILN = {
  spec: {
    type: 'object',
    properties: {
      replicas: { type: 'integer' },
      fuel: { ...text, default: 'wood' },
      size: counts,
      door: { ...counts, 'x-kubernetes-map-type': 'atomic' },
      notes: { type: 'object', additionalProperties: text },
      zones: { type: 'object', additionalProperties: counts },
      steps: { type: 'array', items: text },
      tags: { type: 'array', items: text, 'x-kubernetes-list-type': 'set' },
      shelves: keyed(['name', 'side'], { name: text, side: { ...text, default: 'left' }, load: text, size: counts }),
      free: { 'x-kubernetes-preserve-unknown-fields': true },
      maybe: { ...text, nullable: true },
    },
  },
  status: {
    type: 'object',
    properties: {
      replicas: { type: 'integer' },
      conditions: keyed(['type'], { type: text, status: text, reason: text }),
    },
  },
};

export const KILNS = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'kilns.apply.example' },
  spec: {
    group: 'apply.example',
    scope: 'Namespaced',
    names: { kind: 'Kiln', plural: 'kilns' },
    versions: [
      {
        name: 'v1',
        served: true,
        storage: true,
        subresources: {
          status: {},
          scale: { specReplicasPath: '.spec.replicas', statusReplicasPath: '.status.replicas' },
        },
        schema: { openAPIV3Schema: { type: 'object', properties: KILN } },
      },
    ],
  },
};

const size = some({ m: oneOf(0, 1), n: oneOf(1, 2) });
const free = fc.oneof(word, fc.subarray([1, 2]), some({ p: fc.oneof(word, words), q: fc.subarray([1, 2]) }));

const KINDS = [
  {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    content: some({ data: words, binaryData: some({ w: oneOf('YQ==', 'Yg==') }) }),
  },
  { apiVersion: 'v1', kind: 'Secret', content: some({ data: some({ x: oneOf('YQ==', 'Yg==') }), stringData: words }) },
  {
    apiVersion: 'v1',
    kind: 'Service',
    content: fc.record({
      spec: some(
        { selector: words, sessionAffinity: oneOf('None', 'ClientIP'), publishNotReadyAddresses: fc.boolean() },
        {
          ports: listOf(
            [
              { name: 'a', port: 53 },
              { name: 'b', port: 53, protocol: 'UDP' },
              { name: 'c', port: 80 },
            ],
            some({ targetPort: oneOf(8, 'web') }),
            1,
          ),
        },
      ),
    }),
  },
  {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    status: some({ replicas: oneOf(1, 2), observedGeneration: oneOf(1, 2) }),
    content: fc.record({
      spec: some(
        {
          replicas: oneOf(0, 1, 3),
          minReadySeconds: oneOf(0, 5),
          strategy: some({ rollingUpdate: some({ maxSurge: oneOf(1, '50%') }) }),
        },
        {
          selector: fc.record({ matchLabels: labels }),
          template: fc.record({
            metadata: some({ annotations: words }, { labels }),
            spec: some(
              {
                nodeSelector: words,
                securityContext: some({ runAsUser: oneOf(0, 1) }),
                volumes: listOf(names('v', 'w'), oneOf({ emptyDir: {} }, { emptyDir: { medium: 'Memory' } })),
              },
              { containers: listOf(names('one', 'two', 'three'), container, 1) },
            ),
          }),
        },
      ),
    }),
  },
  {
    apiVersion: 'apply.example/v1',
    kind: 'Kiln',
    isCustom: true,
    status: some({ replicas: oneOf(1, 2), conditions }),
    content: fc.record({
      spec: some({
        replicas: oneOf(0, 1, 3),
        fuel: oneOf('wood', 'gas', null),
        size: fc.oneof({ weight: 19, arbitrary: size }, fc.constant(null)),
        door: size,
        notes: words,
        zones: some({ top: size, low: size }),
        steps: fc.subarray(['dry', 'fire']),
        tags: fc.shuffledSubarray(['a', 'b', 'c', 'd']),
        shelves: listOf(
          [{ name: 'a' }, { name: 'a', side: 'right' }, { name: 'b', side: 'left' }],
          some({ load: word, size }),
        ),
        free,
        maybe: oneOf('a', null),
      }),
    }),
  },
];

function writesTo({ apiVersion, kind, content, status, isCustom }) {
  const object = fc.tuple(metadata, content).map(([meta, rest]) => ({ apiVersion, kind, metadata: meta, ...rest }));
  const updater = some({}, { fieldManager: oneOf('one', 'editor', 'robot') });
  const applier = some({}, { fieldManager: oneOf('one', 'two'), force: fc.boolean() });
  const write = (weight, how, query, body) => ({
    weight,
    arbitrary: fc.record({ query, body }).map((rest) => ({ method: 'PATCH', ...how, ...rest })),
  });
  const [apply, merge] = [{ type: PATCH_TYPES.apply }, { type: PATCH_TYPES.merge }];
  const withStatus = fc.record({ status: status ?? fc.constant() }).map((rest) => ({ apiVersion, kind, ...rest }));
  // Kubernetes corrupts managedFields when a Scale is written unchanged, and fails on an apply to a custom object's Scale.
  const scale = fc
    .integer({ min: 4, max: 1e6 })
    .map((replicas) => ({ apiVersion: 'autoscaling/v1', kind: 'Scale', spec: { replicas } }));
  const patch = fc.oneof(
    object,
    fc.record({ metadata: some({ labels: some({ x: oneOf('a', null) }), finalizers: fc.constant(null) }) }),
  );
  const later = fc.oneof(
    write(16, apply, applier, object),
    write(1, apply, applier, fc.constant({ apiVersion, kind })),
    write(
      1,
      apply,
      applier.map((query) => ({ ...query, dryRun: 'All' })),
      object,
    ),
    write(3, merge, updater, patch),
    write(isCustom ? 0 : 2, { type: PATCH_TYPES.strategic }, updater, fc.record({ metadata })),
    write(isCustom ? 0 : 1, { method: 'PUT' }, updater, object),
    write(1, merge, updater, fc.constant({ metadata: { managedFields: [{}] } })),
    write(status ? 2 : 0, { ...apply, subresource: 'status' }, applier, withStatus),
    write(status ? 1 : 0, { ...merge, subresource: 'status' }, updater, withStatus),
    write(status && !isCustom ? 1 : 0, { ...apply, subresource: 'scale' }, applier, scale),
    write(status ? 1 : 0, { ...merge, subresource: 'scale' }, updater, scale),
  );
  const first = fc.oneof(write(3, apply, applier, object), write(1, { method: 'POST' }, updater, object));
  const collection = `/${apiVersion === 'v1' ? 'api' : 'apis'}/${apiVersion}/namespaces/default/${kind.toLowerCase()}s`;
  return fc
    .tuple(first, fc.array(later, { minLength: 7, maxLength: 7 }))
    .map(([head, tail]) => ({ collection, writes: [head, ...tail] }));
}

const SEQUENCES = KINDS.map(writesTo);

/** Eight requests, as `send` takes them, for an object that no other seed uses. */
export function applySequence(seed) {
  const name = `seed-${seed}`;
  const [{ collection, writes }] = fc.sample(SEQUENCES[seed % SEQUENCES.length], { seed, numRuns: 1, unbiased: true });
  return writes.map(({ method, type, subresource, query, body }) => ({
    method,
    type,
    path: `${[collection, method !== 'POST' && name, subresource].filter(Boolean).join('/')}?${new URLSearchParams(query).toString()}`,
    body: { ...body, metadata: { ...body.metadata, name } },
    objectPath: `${collection}/${name}`,
  }));
}
