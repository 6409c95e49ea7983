import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { clusterPolicy, decide, matching, podWith, resultOf } from '../../../support/policy.ts';

const [A, B] = [
  { name: 'a', image: 'x:latest' },
  { name: 'b', image: 'y:1', imagePullPolicy: 'Never' },
];
const POD = podWith({ containers: [A, B], tolerations: [{ key: 'old' }] }, { labels: { team: 'red' } });
const specAfter = (mutate) => decide(clusterPolicy({ mutate }), POD).object.spec;
const merged = (spec) => specAfter({ patchStrategicMerge: { spec } });

describe('patchStrategicMerge', () => {
  test.each([
    ['puts new items first', [{ name: 'c', image: 'z' }], [{ name: 'c', image: 'z' }, A, B]],
    [
      'merges by name, and null removes',
      [{ name: 'b', tty: true, imagePullPolicy: null }],
      [{ name: 'b', image: 'y:1', tty: true }, A],
    ],
    ['changes the items that meet a condition', [{ '(image)': '*:latest', tty: true }], [{ ...A, tty: true }, B]],
    [
      'adds only what is missing',
      [{ '(name)': '*', '+(imagePullPolicy)': 'Always' }],
      [{ ...A, imagePullPolicy: 'Always' }, B],
    ],
    ['deletes an item', [{ name: 'a', $patch: 'delete' }], [B]],
    ['replaces a list', [{ $patch: 'replace' }, { name: 'c' }], [{ name: 'c' }]],
  ])('%s', (_, containers, expected) => expect(merged({ containers }).containers).toEqual(expected));

  test('replaces a list that has no merge key', () => {
    expect(merged({ tolerations: [{ key: 'new' }] }).tolerations).toEqual([{ key: 'new' }]);
  });

  test('applies nothing unless a global condition holds for some item', () => {
    const hostUsers = (image) => merged({ containers: [{ '<(image)': image }], hostUsers: false }).hostUsers;
    expect([hostUsers('y:*'), hostUsers('z:*')]).toEqual([false, undefined]);
  });

  test('gives {{ @ }} the value that is there, and a variable may be a key', () => {
    const labels = { team: '{{ @ }}-ish', '{{ request.namespace }}': 'yes', ['__proto__']: 'x' };
    const { patched } = resultOf({ mutate: { patchStrategicMerge: { metadata: { labels } } } }, POD);
    expect(JSON.stringify(patched.metadata.labels)).toBe('{"team":"red-ish","default":"yes","__proto__":"x"}');
  });

  test('never changes its input, and has nothing to do a second time', () => {
    const labels = fc.dictionary(fc.constantFrom('a', 'b', '+(a)', '+(c)'), fc.constantFrom('1', '2', null));
    const container = fc.record({ name: fc.constantFrom('a', 'b', 'c'), tty: fc.boolean() });
    const patch = fc.record({ metadata: fc.record({ labels }), spec: fc.record({ containers: fc.array(container) }) });
    const before = structuredClone(POD);
    const property = fc.property(patch, (patchStrategicMerge) => {
      fc.pre(!('a' in patchStrategicMerge.metadata.labels && '+(a)' in patchStrategicMerge.metadata.labels));
      const policy = clusterPolicy({ mutate: { patchStrategicMerge } });
      expect(decide(policy, decide(policy, POD).object).results[0].status).toBe('skip');
      expect(POD).toEqual(before);
    });
    fc.assert(property, { seed: 7, numRuns: 200 });
  });
});

describe('patchesJson6902', () => {
  const patched = (...operations) => specAfter({ patchesJson6902: JSON.stringify(operations) });

  test('makes parents, counts from the end, and removes what is missing', () => {
    const spec = patched(
      { op: 'add', path: '/spec/volumes/-', value: { name: 'v' } },
      { op: 'add', path: '/spec/nodeSelector/a~1b', value: 'c' },
      { op: 'replace', path: '/spec/containers/-1/image', value: 'z' },
      { op: 'remove', path: '/spec/nope/deeper' },
    );
    expect(spec).toEqual({
      ...POD.spec,
      volumes: [{ name: 'v' }],
      nodeSelector: { 'a/b': 'c' },
      containers: [A, { ...B, image: 'z' }],
    });
  });

  test.each(['/spec/nope', '/__proto__/polluted'])("can't replace %s", (path) => {
    expect(resultOf({ mutate: { patchesJson6902: JSON.stringify([{ op: 'replace', path, value: 1 }]) } }).status).toBe(
      'error',
    );
  });
});

test('foreach keeps the order of a list, and can remove from its end', () => {
  const list = 'request.object.spec.containers';
  const patchStrategicMerge = {
    spec: { containers: [{ name: '{{ element.name }}', image: 'mirror/{{ element.image }}' }] },
  };
  expect(specAfter({ foreach: [{ list, patchStrategicMerge }] }).containers.map(({ image }) => image)).toEqual([
    'mirror/x:latest',
    'mirror/y:1',
  ]);
  const patchesJson6902 = '- {op: remove, path: "/spec/containers/{{ elementIndex }}"}';
  expect(specAfter({ foreach: [{ list, order: 'Descending', patchesJson6902 }] }).containers).toEqual([]);
});

test('each rule sees the mutations before it, and validation sees them all', () => {
  const label = (labels) => ({ mutate: { patchStrategicMerge: { metadata: { labels } } } });
  const rules = [
    { validate: { pattern: { metadata: { labels: { b: 'x' } } } } },
    label({ a: 'x' }),
    label({ b: '{{ request.object.metadata.labels.a }}' }),
  ];
  expect(decide(clusterPolicy(rules)).results.map(({ rule, status }) => `${rule} ${status}`)).toEqual([
    'r1 pass',
    'r2 pass',
    'r0 pass',
  ]);
  expect(decide(clusterPolicy(rules, { applyRules: 'One' })).object.metadata.labels).toEqual({ a: 'x' });
});

describe('generate', () => {
  const secret = (name, labels) => ({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name, namespace: 'vault', uid: 'u', labels },
    data: { k: name },
  });
  const objects = [secret('a', { share: 'yes' }), secret('b')];
  const team = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'team' } };
  const generated = (generate) => resultOf({ match: matching('Namespace'), generate }, team, { objects }).generated;
  const namespace = '{{ request.object.metadata.name }}';

  test('clones one object or several, without what the server set', () => {
    expect(
      generated({
        apiVersion: 'v1',
        kind: 'Secret',
        name: 'copy',
        namespace,
        clone: { namespace: 'vault', name: 'b' },
      }),
    ).toEqual([{ apiVersion: 'v1', kind: 'Secret', metadata: { name: 'copy', namespace: 'team' }, data: { k: 'b' } }]);
    const cloneList = { namespace: 'vault', kinds: ['v1/Secret'], selector: { matchLabels: { share: 'yes' } } };
    expect(generated({ namespace, cloneList })).toMatchObject([{ metadata: { name: 'a', namespace: 'team' } }]);
  });

  test('makes one object for each element', () => {
    const foreach = [
      { list: "['x', 'y']", apiVersion: 'v1', kind: 'ConfigMap', name: '{{ element }}', namespace, data: { data: {} } },
    ];
    expect(generated({ foreach }).map(({ metadata }) => metadata.name)).toEqual(['x', 'y']);
  });

  test("a Policy can't read or write outside its namespace", () => {
    const inDefault = (rule) => decide({ ...clusterPolicy(rule), kind: 'Policy' }, podWith(), { objects }).results[0];
    const reading = (entry) => ({ context: [{ name: 'x', ...entry }], validate: { pattern: { kind: '{{ x }}' } } });
    const rules = [
      { generate: { kind: 'Secret', name: 'c', namespace: 'default', clone: { namespace: 'vault', name: 'a' } } },
      { generate: { kind: 'ConfigMap', name: 'c', namespace: 'vault', data: {} } },
      {
        mutate: {
          targets: [{ apiVersion: 'v1', kind: 'Secret', namespace: 'vault' }],
          patchStrategicMerge: { type: 'x' },
        },
      },
      reading({ configMap: { name: 'a', namespace: 'vault' } }),
      reading({ apiCall: { urlPath: '/api/v1/secrets' } }),
    ];
    for (const rule of rules)
      expect(inDefault(rule)).toMatchObject({
        status: 'error',
        message: expect.stringContaining('in the namespace "default" can'),
      });
  });
});
