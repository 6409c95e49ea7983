import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { readManifests } from '../../../../src/kube/manifest/read.ts';
import { compilePolicyObject } from '../../../../src/kube/policy/loader/compile.ts';
import { compilePolicies } from '../../../../src/kube/policy/loader/load.ts';
import { clusterPolicy, decide, matching, podWith, resultOf } from '../../../support/policy.ts';

const DENY = { validate: { deny: {} } };
const NO_HOST_PID = { validate: { pattern: { spec: { '=(hostPID)': false } } } };

describe('match', () => {
  const pod = podWith({}, { namespace: 'shop', labels: { 'app/tier': 'front' }, annotations: { note: 'abc' } });
  const user = {
    username: 'system:serviceaccount:ci:bot',
    groups: ['dev'],
    roles: ['shop:editor'],
    clusterRoles: ['view'],
  };
  const options = { request: { user }, values: { namespaceSelector: [{ name: 'shop', labels: { stage: 'live' } }] } };
  const of = (resources) => ({ resources });
  test.each([
    [of({ kinds: ['v1/Pod'] }), of({ kinds: ['apps/v1/Pod'] })],
    [of({ kinds: ['*'] }), of({ kinds: ['Pod/exec'] })],
    [of({ kinds: ['*/*'] }), of({ kinds: ['*/status'] })],
    [of({ names: ['x', 'w?b'] }), of({ name: 'x*' })],
    [of({ namespaces: ['sh*'] }), of({ namespaces: ['default'] })],
    [of({ operations: ['CREATE'] }), of({ operations: ['UPDATE'] })],
    [of({ annotations: { 'no*': 'a*' } }), of({ annotations: { note: 'b*' } })],
    [
      of({ selector: { matchLabels: { 'app/*': '*' } } }),
      of({ selector: { matchExpressions: [{ key: 'app', operator: 'Exists' }] } }),
    ],
    [
      of({ namespaceSelector: { matchLabels: { stage: 'live', 'kubernetes.io/metadata.name': 'shop' } } }),
      of({ namespaceSelector: { matchLabels: { stage: 'test' } } }),
    ],
    [
      { subjects: [{ kind: 'ServiceAccount', namespace: 'ci', name: 'bot' }] },
      { subjects: [{ kind: 'User', name: 'bot' }] },
    ],
    [{ subjects: [{ kind: 'Group', name: 'd*' }] }, { subjects: [{ kind: 'Group', name: 'ops' }] }],
    [{ roles: ['shop:editor'] }, { clusterRoles: ['admin'] }],
  ])('%j holds, and %j does not', (yes, no) => {
    const applies = (rule) => resultOf({ ...DENY, ...rule }, pod, options) !== undefined;
    expect([{ match: yes }, { match: { any: [no, yes] } }, { exclude: { all: [no, yes] } }].map(applies)).toEqual([
      true,
      true,
      true,
    ]);
    expect([{ match: no }, { match: { all: [no, yes] } }, { exclude: { any: [no, yes] } }].map(applies)).toEqual([
      false,
      false,
      false,
    ]);
  });
});

describe('rules for controllers', () => {
  const template = { metadata: { labels: { of: 'template' } }, spec: podWith({ hostPID: true }).spec };
  const metadata = { name: 'c', namespace: 'default', labels: { of: 'controller' } };
  const deployment = { apiVersion: 'apps/v1', kind: 'Deployment', metadata, spec: { template } };
  const cronJob = { apiVersion: 'batch/v1', kind: 'CronJob', metadata, spec: { jobTemplate: { spec: { template } } } };

  test('are derived from patterns, expressions and patches', () => {
    expect(resultOf(NO_HOST_PID, cronJob)).toMatchObject({ rule: 'autogen-cronjob-r0', status: 'fail' });
    const message = '{{ request.object.metadata.labels.of }} {{ request.object."metadata".labels.of }}';
    expect(resultOf({ validate: { message, deny: {} } }, deployment)).toMatchObject({
      rule: 'autogen-r0',
      message: 'template controller',
    });
    expect(
      resultOf({ validate: { cel: { expressions: [{ expression: 'object.spec.hostPID' }] } } }, cronJob).status,
    ).toBe('pass');
    const { patched } = resultOf({ mutate: { patchStrategicMerge: { spec: { hostPID: false } } } }, deployment);
    expect(patched.spec.template.spec.hostPID).toBe(false);
  });

  test('are left out where the annotation or a selector says so', () => {
    const only = (kinds) =>
      clusterPolicy(NO_HOST_PID, {}, { annotations: { 'pod-policies.kyverno.io/autogen-controllers': kinds } });
    const selecting = clusterPolicy([NO_HOST_PID, { ...DENY, match: { resources: { kinds: ['Pod'], names: ['x'] } } }]);
    expect(
      [only('Job,Deployment'), only('Job'), only('none'), selecting].map((each) => decide(each, deployment).allowed),
    ).toEqual([false, true, true, true]);
  });
});

test('Audit admits, unless an override for the namespace enforces', () => {
  const validationFailureActionOverrides = [{ action: 'Enforce', namespaces: ['live-*'] }];
  const policy = clusterPolicy(DENY, { validationFailureAction: 'Audit', validationFailureActionOverrides });
  expect(['test', 'live-1'].map((namespace) => decide(policy, podWith({}, { namespace })).allowed)).toEqual([
    true,
    false,
  ]);
});

test('an update may keep a violation, but not introduce one', () => {
  const bad = podWith({ hostPID: true });
  const update = (oldObject, more) =>
    resultOf({ validate: { ...NO_HOST_PID.validate, ...more } }, bad, { request: { operation: 'UPDATE', oldObject } })
      .status;
  expect([update(bad), update(podWith()), update(bad, { allowExistingViolations: false })]).toEqual([
    'skip',
    'fail',
    'fail',
  ]);
});

test('an existing violation does not excuse an update from a rule for a subresource or for certain users', () => {
  const pod = podWith();
  const update = (filter, more) => {
    const request = { operation: 'UPDATE', oldObject: pod, user: { username: 'bob' }, ...more };
    return resultOf({ match: { any: [filter] }, ...DENY }, pod, { request }).status;
  };
  const pods = { resources: { kinds: ['Pod'] } };
  expect(update(pods)).toBe('skip');
  expect(update({ ...pods, subjects: [{ kind: 'User', name: 'bob' }] })).toBe('fail');
  expect(update({ ...pods, subjects: [{ kind: 'User', name: '*' }] })).toBe('skip');
  expect(update({ resources: { kinds: ['*/*'] } }, { subresource: 'status' })).toBe('skip');
  for (const subresource of ['status', 'resize', 'scale', 'ephemeralcontainers'])
    expect(update({ resources: { kinds: [`Pod/${subresource}`] } }, { subresource })).toBe('fail');
});

test('an exception covers only its rules, its objects and its conditions', () => {
  const exception = (spec) => ({
    apiVersion: 'kyverno.io/v2',
    kind: 'PolicyException',
    metadata: { name: 'e' },
    spec: { match: matching('Pod'), exceptions: [{ policyName: 'p', ruleNames: ['r*'] }], ...spec },
  });
  const specs = [
    {},
    { exceptions: [{ policyName: 'p', ruleNames: ['other'] }] },
    { match: matching('Service') },
    { conditions: { all: [{ key: '{{ request.object.metadata.labels.nope }}', operator: 'Equals', value: 'x' }] } },
  ];
  expect(specs.map((spec) => decide([clusterPolicy(DENY), exception(spec)]).results[0].status)).toEqual([
    'skip',
    'fail',
    'fail',
    'fail',
  ]);
});

describe('a malformed policy is refused at its line', () => {
  const START =
    'apiVersion: kyverno.io/v1\nkind: ClusterPolicy\nmetadata: {name: p}\nspec:\n  rules:\n  - name: a\n    match: {resources: {kinds: [Pod]}}\n';
  const faultsIn = (text) =>
    compilePolicies(readManifests(text).manifests).diagnostics.map(
      ({ line, message, hint }) => `${line}: ${message} ${hint}`,
    );
  test.each([
    ['validate:\n      patern: {}', /^9: unknown field "patern".*"pattern"/],
    ['validate:\n      deny:\n        conditions:\n          al: []', /^11: unknown field "al"/],
    ['validate:\n      deny:\n        conditions:\n        - operator: AnyOf', /^11: Unsupported value: "AnyOf"/],
    ['validate:\n      pattern:\n        kind: "{{ a..b }}"', /^10: .*"a..b" is not valid JMESPath/],
    ['validate:\n      pattern:\n        +(kind): a', /^10: .*only for mutations/],
    ['validate:\n      failureAction: Block\n      deny: {}', /^9: Unsupported value: "Block"/],
    ['validate: {deny: {}, pattern: {}}', /^8: .*exactly one of pattern/],
    ['validate:\n      cel:\n        expressions:\n        - expression: "1 +"', /^11: /],
    ['mutate:\n      patchesJson6902: "- op: append"', /^9: .*an op out of add/],
    ['validate: {deny: {}}\n    mutate: {patchStrategicMerge: {}}', /^6: .*exactly one of validate/],
  ])('%j', (rest, fault) => expect(faultsIn(`${START}    ${rest}\n`)).toEqual([expect.stringMatching(fault)]));

  test('a typo in its apiVersion or kind', () => {
    expect(faultsIn(START.replace('kyverno.io', 'kyvemo.io'))[0]).toMatch(/^2: .*Its apiVersion is kyverno.io\/v1/);
    expect(faultsIn(START.replace('ClusterPolicy', 'CluserPolicy'))[0]).toMatch(/^2: .*Did you mean "ClusterPolicy"/);
  });
});

test('no damage to a policy or an object crashes the engine', () => {
  const list = 'request.object.spec.containers';
  const sound = clusterPolicy([
    {
      ...NO_HOST_PID,
      exclude: { any: [{ resources: { selector: { matchLabels: { a: 'b' } }, annotations: { a: 'b' } } }] },
    },
    {
      context: [{ name: 'n', variable: { jmesPath: 'images.containers' } }],
      validate: {
        foreach: [{ list, deny: { conditions: { any: [{ key: '{{ n }}', operator: 'AnyIn', value: [1] }] } } }],
      },
    },
    { mutate: { patchStrategicMerge: { spec: { containers: [{ '(name)': '*', '+(tty)': true }] } } } },
    { mutate: { patchesJson6902: '[{op: add, path: /spec/a/-, value: 1}]' } },
    { validate: { podSecurity: { level: 'restricted', exclude: [{ controlName: 'Seccomp' }] } } },
    { generate: { kind: 'ConfigMap', name: '{{ request.name }}', data: { metadata: {} } } },
  ]);
  const places = (value) =>
    value && typeof value === 'object'
      ? Object.keys(value).flatMap((key) => [[value, key], ...places(value[key])])
      : [];
  const junk = fc.oneof(
    fc.constantFrom(null, [], {}, [null], '', '{{', '{{ @ }}', '$(./a)', 0, true),
    fc.jsonValue({ maxDepth: 2 }),
  );
  const property = fc.property(fc.nat(), junk, fc.boolean(), (at, value, inPolicy) => {
    const [policy, pod] = structuredClone([sound, podWith({}, { labels: { a: 'c' }, annotations: { a: 'b' } })]);
    const all = places(inPolicy ? policy : { spec: pod.spec, labels: pod.metadata.labels });
    const [parent, key] = all[at % all.length];
    parent[key] = value;
    if (!compilePolicyObject(policy).compiled) return;
    const crashes = decide(policy, pod).results.filter(({ message }) =>
      /Cannot read|not a function|not iterable|call stack/.test(message),
    );
    expect(crashes).toEqual([]);
  });
  fc.assert(property, { seed: 7, numRuns: Number(process.env.RUNS ?? 300) });
});
