import { describe, expect, test } from 'vitest';
import { OPERATORS } from '../../../../src/kube/policy/cluster-policy/conditions.ts';
import { matchesValue } from '../../../../src/kube/policy/cluster-policy/pattern.ts';
import { clusterPolicy, decide, podWith, resultOf } from '../../../support/policy.ts';

const statusOf = (validate, ...rest) => resultOf({ validate }, ...rest)?.status;

test.each([
  ['?*', ['a', 0, false], ['', null, undefined]],
  ['a | b*', ['a', 'bc'], ['ab']],
  ['!a* & !b', ['c'], ['ab', 'b', undefined]],
  ['>1 & <=4', [2, '4', '1500m'], [1, 4.5, 'x']],
  ['>=1Gi', ['1024Mi', '2G'], ['1G', undefined]],
  ['<1h', ['59m', '30s', undefined], ['1h', '90m']],
  ['1-10', [1, '10'], [0, 11]],
  ['128Mi!-1Gi', ['64Mi', '2Gi'], ['128Mi', '1Gi']],
  ['-5--1', [-3], [0]],
  ['false', [false, 'false'], [true, undefined]],
  [false, [false], ['false', undefined]],
  [80, [80, '80'], [81, true]],
  [null, [null, undefined, '', 0, false], ['a', {}]],
])('the pattern %j takes %j and not %j', (pattern, taken, refused) => {
  expect([...taken, ...refused].filter((value) => matchesValue(value, pattern))).toEqual(taken);
});

describe('anchors', () => {
  const [a, b] = [
    { name: 'a', image: 'x:latest' },
    { name: 'b', image: 'y:1', tty: true },
  ];
  test.each([
    ['a condition picks items', { containers: [{ '(image)': '*:1', tty: true }] }, 'pass'],
    ['a condition that holds binds its item', { containers: [{ '(image)': '*:latest', tty: true }] }, 'fail'],
    ['a condition that no item meets skips', { containers: [{ '(image)': 'z*', tty: true }] }, 'skip'],
    ['equality passes over a missing key', { containers: [{ '=(tty)': true }] }, 'pass'],
    ['equality checks a key that is there', { containers: [{ '=(tty)': false }] }, 'fail'],
    ['negation passes without the key', { 'X(hostPID)': 'null' }, 'pass'],
    ['negation fails with it', { containers: [{ 'X(tty)': 'null' }] }, 'fail'],
    ['existence needs one item', { '^(containers)': [{ image: 'y:*' }] }, 'pass'],
    ['existence needs one for each pattern', { '^(containers)': [{ image: 'y:*' }, { image: 'z:*' }] }, 'fail'],
    ['a global condition that holds binds the rest', { containers: [{ '<(image)': 'y:*' }], hostPID: true }, 'fail'],
    ['a global condition that fails skips the rest', { containers: [{ '<(image)': 'z:*' }], hostPID: true }, 'skip'],
    ['an inherited name is no key', { constructor: '*' }, 'fail'],
  ])('%s', (_, spec, status) => expect(statusOf({ pattern: { spec } }, podWith({ containers: [a, b] }))).toBe(status));

  test('a key with wildcards covers every annotation that it matches', () => {
    const pattern = { metadata: { '=(annotations)': { '=(profile/*)': 'safe' } } };
    const withValues = (...values) =>
      podWith({}, { annotations: Object.fromEntries(values.map((v, at) => [`profile/${at}`, v])) });
    expect([withValues('safe', 'safe'), withValues('safe', 'open')].map((pod) => statusOf({ pattern }, pod))).toEqual([
      'pass',
      'fail',
    ]);
  });

  test('a reference compares two fields of the pattern', () => {
    const pattern = { spec: { '=(priority)': '5', activeDeadlineSeconds: '$(<=./../priority)' } };
    expect([5, 6].map((n) => statusOf({ pattern }, podWith({ activeDeadlineSeconds: n })))).toEqual(['pass', 'fail']);
  });
});

test('anyPattern needs one pattern, and a failure names where each went wrong', () => {
  const validate = {
    message: 'Isolate {{ request.name }}.',
    anyPattern: [{ spec: { hostUsers: false } }, { spec: { runtimeClassName: '?*' } }],
  };
  expect(statusOf(validate, podWith({ runtimeClassName: 'vm' }))).toBe('pass');
  expect(resultOf({ validate }).message).toBe(
    'Isolate web. (failed at path /spec/hostUsers/ and /spec/runtimeClassName/)',
  );
});

const CONDITIONS = [
  [
    'Equals',
    [
      ['ab', 'a*'],
      ['1Gi', '1024Mi'],
      ['1h', 3600],
      [1, '1'],
      [[1], [1]],
    ],
    [
      ['a*', 'ab'],
      [true, 'true'],
      [null, null],
      ['1', 1],
    ],
  ],
  [
    'NotEquals',
    [
      ['a', 'b'],
      [true, 'true'],
      ['1', ''],
    ],
    [
      ['60m', '1h'],
      [null, 'a'],
    ],
  ],
  [
    'AnyIn',
    [
      [['a', 'b'], ['b*']],
      [5, '1-10'],
      ['a', '["a"]'],
      [[1], ['1']],
    ],
    [
      [[], ['a']],
      [null, ['a']],
      ['a', null],
    ],
  ],
  [
    'AllIn',
    [
      [
        ['a', 'b'],
        ['a', 'b', 'c'],
      ],
      [[], ['a']],
      [[1, 2], '1-2'],
    ],
    [[['a', 'd'], ['a']]],
  ],
  [
    'AnyNotIn',
    [
      [['a', 'd'], ['a']],
      [[1, 11], '1-10'],
    ],
    [
      [['a'], 'a'],
      [[], []],
      [null, ['a']],
    ],
  ],
  ['AllNotIn', [[['c', 'd'], ['a']]], [[['a', 'd'], ['a']]]],
  ['In', [[['a'], ['a', 'b']]], [[['a', 'c'], ['a']]]],
  ['NotIn', [['c', ['a']]], [['a', ['a']]]],
  ['Equal', [['a', 'a']], [['a', 'b']]],
  ['NotEqual', [['a', 'b']], [['a', 'a']]],
  [
    'GreaterThan',
    [
      [2, '1'],
      ['1Gi', '1G'],
      ['2h', '90m'],
      ['1.10.0', '1.9.0'],
    ],
    [
      [1, 1],
      ['a', 1],
      [null, -1],
    ],
  ],
  [
    'GreaterThanOrEquals',
    [
      [1, 1],
      ['1m', 60],
    ],
    [['0', 1]],
  ],
  [
    'LessThan',
    [
      ['500m', '1'],
      ['1.0.0-rc.1', '1.0.0'],
    ],
    [[1, 1]],
  ],
  ['LessThanOrEquals', [['1024Mi', '1Gi']], [[2, 1]]],
  ['DurationGreaterThan', [['1h', 3599]], [[60, '1m']]],
  ['DurationGreaterThanOrEquals', [[60, '1m']], [['59s', '1m']]],
  ['DurationLessThan', [[1, 2]], [['1Gi', '2Gi']]],
  ['DurationLessThanOrEquals', [['1m', '60s']], [['2m', '60s']]],
];

describe('operators', () => {
  test.each(CONDITIONS)('%s', (operator, holding, failing) => {
    const denies = ([key, value]) => statusOf({ deny: { conditions: { all: [{ key, operator, value }] } } }) === 'fail';
    expect([...holding, ...failing].filter(denies)).toEqual(holding);
  });

  test('each has a case above', () =>
    expect(new Set(CONDITIONS.map(([name]) => name))).toEqual(new Set(Object.keys(OPERATORS))));
});

describe('foreach', () => {
  const pod = podWith({
    containers: [{ name: 'a', image: 'x', ports: [{ containerPort: 80 }, { containerPort: 22 }] }],
  });
  const list = 'request.object.spec.containers';

  test('nests, and points at the element that fails', () => {
    const deny = { conditions: [{ key: '{{ element.containerPort }}', operator: 'Equals', value: 22 }] };
    const validate = {
      message: '{{ element0.name }}/{{ elementIndex1 }}',
      foreach: [{ list, foreach: [{ list: 'element.ports', deny }] }],
    };
    expect(resultOf({ validate }, pod)).toMatchObject({
      status: 'fail',
      message: 'a/1',
      path: ['spec', 'containers', 0, 'ports', 1],
    });
  });

  test('skips when there is no element, and compares the object if elementScope is off', () => {
    expect(statusOf({ foreach: [{ list: 'request.object.spec.volumes', deny: {} }] })).toBe('skip');
    expect(statusOf({ foreach: [{ list, elementScope: false, pattern: { kind: 'Pod' } }] })).toBe('pass');
  });
});

describe('variables', () => {
  const say = (message, context, ...rest) => resultOf({ context, validate: { message, deny: {} } }, ...rest).message;

  test('nest, escape, and give JSON inside a text', () => {
    const context = [{ name: 'key', variable: { value: 'name' } }];
    expect(say('{{ request.object.metadata.{{ key }} }}{{key}} \\{{ key }} {{ [key, {a: `1`}] }}', context)).toBe(
      'webname {{ key }} ["name",{"a":1}]',
    );
  });

  test("never evaluate an object's own text", () => {
    const pod = podWith({}, { annotations: { note: '{{ secret }}' } });
    expect(
      say('<{{ request.object.metadata.annotations.note }}>', [{ name: 'secret', variable: { value: 's' } }], pod),
    ).toBe('<{{ secret }}>');
  });

  test('describe the images and the service account', () => {
    const request = { user: { username: 'system:serviceaccount:ci:builder' } };
    const message =
      '{{ images.containers.main.[registry, path, tag] }} {{ serviceAccountNamespace }}/{{ serviceAccountName }}';
    expect(say(message, [], podWith(), { request })).toBe('["docker.io","nginx","1"] ci/builder');
  });

  test('come from ConfigMaps, the API, images, services and defaults', () => {
    const objects = ['a', 'b'].map((name) => ({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name, labels: { name } },
      data: { name },
    }));
    const context = [
      { name: 'map', configMap: { name: 'a' } },
      {
        name: 'names',
        apiCall: {
          urlPath: '/api/v1/namespaces/{{ request.namespace }}/configmaps?labelSelector=name!=a',
          jmesPath: 'items[].metadata.name',
        },
      },
      { name: 'gone', apiCall: { urlPath: '/api/v1/namespaces/default/secrets/x', default: 'none' } },
      { name: 'user', imageRegistry: { reference: 'nginx:1', jmesPath: 'configData.User' } },
      { name: 'answer', apiCall: { method: 'POST', service: { url: 'https://judge.example/' } } },
      { name: 'shared', globalReference: { name: 'g', jmesPath: 'n' } },
      { name: 'tier', variable: { jmesPath: 'request.object.metadata.labels.tier', default: 'free' } },
      { name: 'unread', configMap: { name: 'missing' } },
    ];
    const mocks = {
      objects,
      images: [{ image: 'nginx:1', config: { User: 'www' } }],
      calls: [{ url: 'https://judge.example/', response: { body: 'yes' } }],
      globals: [{ name: 'g', data: { n: 3 } }],
    };
    expect(say('{{ [map.data.name, names, gone, user, answer, shared, tier] }}', context, podWith(), mocks)).toBe(
      '["a",["b"],"none","www","yes",3,"free"]',
    );
  });
});

describe("a rule that can't be evaluated is an error that refuses", () => {
  const reading = (entry) => ({
    context: [{ name: 'x', ...entry }],
    validate: { deny: { conditions: [{ key: "{{ x.a || '' }}", operator: 'Equals', value: 'bad' }] } },
  });
  const doubling = Array.from({ length: 40 }, (_, at) => ({
    name: 'x',
    variable: { value: at ? ['{{ x }}', '{{ x }}'] : 'a' },
  }));
  test.each([
    [{ verifyImages: [{ imageReferences: ['*'], attestors: [] }] }, "can't verify signatures"],
    [{ validate: { manifests: {} } }, "can't evaluate validate.manifests"],
    [reading({ imageRegistry: { reference: 'nginx' } }), 'never reach the network'],
    [reading({ apiCall: { service: { url: 'https://judge.example/' }, default: {} } }), 'never reach the network'],
    [reading({ configMap: { name: 'nope' } }), 'there is no ConfigMap "default/nope"'],
    [{ ...reading(), context: doubling }, 'steps'],
    [{ validate: { pattern: { kind: '{{ request.object.nope }}' } } }, 'unknown key "nope" in "request.object.nope"'],
  ])('%#: %j', (rule, message) => {
    const { allowed, results } = decide(clusterPolicy(rule));
    expect({ allowed, results }).toMatchObject({
      allowed: false,
      results: [{ status: 'error', message: expect.stringContaining(message) }],
    });
    expect(decide(clusterPolicy(rule, { failurePolicy: 'Ignore' })).allowed).toBe(true);
  });
});

test('podSecurity applies a standard, less its exclusions', () => {
  const pod = podWith({
    containers: [{ name: 'a', image: 'vpn:1', securityContext: { capabilities: { add: ['NET_ADMIN'] } } }],
  });
  const excluding = (images) => ({
    podSecurity: { level: 'baseline', exclude: [{ controlName: 'Capabilities', images }] },
  });
  expect(statusOf(excluding(['vpn:*']), pod)).toBe('pass');
  expect(resultOf({ validate: excluding(['other']) }, pod).message).toMatch(/baseline:latest.*NET_ADMIN/);
});

test("a test's foreachValues give each element its own", () => {
  const conditions = [{ key: '{{ imageData.user }}', operator: 'Equals', value: 'root' }];
  const context = [{ name: 'imageData', imageRegistry: { reference: '{{ element.image }}' } }];
  const rule = { validate: { foreach: [{ list: 'request.object.spec.containers', context, deny: { conditions } }] } };
  const pod = podWith({ containers: ['a', 'b'].map((name) => ({ name, image: name })) });
  const statusFor = (...users) => {
    const rules = [{ name: 'r0', foreachValues: { 'imageData.user': users } }];
    return resultOf(rule, pod, { values: { policies: [{ name: 'p', rules }] } }).status;
  };
  expect([statusFor('app', 'root'), statusFor('app', 'app'), statusFor('app')]).toEqual(['fail', 'pass', 'pass']);
});
