import { describe, expect, test } from 'vitest';
import { runEngine } from '../../../../src/kube/policy/engine/engine.ts';
import { createRequest } from '../../../../src/kube/policy/engine/request.ts';
import { createResolver, staticLookups } from '../../../../src/kube/policy/engine/resolver.ts';
import { wrapInController } from '../../../../src/kube/policy/fuzz/pods.ts';
import { compilePolicyObject, toPolicySet } from '../../../../src/kube/policy/loader/compile.ts';

const rulesFor = (resources, operations = ['*']) => ({
  resourceRules: [{ apiGroups: [''], apiVersions: ['v1'], operations, resources }],
});
const document = (kind, spec, metadata = {}) => ({
  apiVersion: kind.includes('Admission') ? 'admissionregistration.k8s.io/v1' : 'policies.kyverno.io/v1',
  kind,
  metadata: { name: 'p', ...metadata },
  spec: { ...(kind.endsWith('Policy') && { matchConstraints: rulesFor(['pods']) }), ...spec },
});
const requiring = (expression, more, kind = 'ValidatingPolicy') =>
  document(kind, { validations: [{ expression }], ...more });

const POD = {
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name: 'web', namespace: 'shop', labels: { team: 'red' } },
  spec: {
    containers: [
      { name: 'a', image: 'nginx' },
      { name: 'b', image: 'redis' },
    ],
  },
};
const SETTINGS = {
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: 's', namespace: 'shop', labels: { a: 'b' } },
  data: { team: 'blue' },
};

function decide(documents, object = POD, request = {}) {
  const parts = documents.map((each) => compilePolicyObject(each));
  expect(parts.flatMap(({ errors }) => errors)).toEqual([]);
  const resolver = createResolver({ ...staticLookups([SETTINGS]), now: () => Date.UTC(2030, 0, 2, 3, 4) });
  return runEngine(
    toPolicySet(parts.map(({ compiled }) => compiled)),
    { ...createRequest(object), ...request },
    resolver,
  );
}
const statuses = (...args) => decide(...args).results.map(({ status }) => status);

describe('ValidatingPolicy', () => {
  test.each([
    "image('nginx').registry() == 'index.docker.io' && image('nginx').repository() == 'library/nginx' && image('a.example/b:1').tag() == '1'",
    "parseServiceAccount('system:serviceaccount:shop:web').Namespace == 'shop' && namespaceObject.metadata.name == 'shop'",
    "resource.Get('v1', 'configmaps', 'shop', 's').data.team == 'blue' && size(resource.List('v1', 'configmaps', '', {'a': 'c'}).items) == 0",
    "resource.get(resource.ToGVR('v1', 'ConfigMap'), 'shop', 's').metadata.name == 's'",
    "json.unmarshal(json.marshal({'a': [1]})) == yaml.parse('a: [1]') && gzip.decompress(gzip.compress('a')) == 'a'",
    "hash.md5('a').startsWith('0cc175') && random('[ab]{3}').matches('^[ab]{3}$') && math.round(1.255, 1) == 1.3",
    "time.toCron(time.truncate(time.now(), duration('1h'))) == '0 3 2 1 3' && jsonpatch.escapeKey('a/~') == 'a~1~0'",
    "listObjToMap([{'k': 'a'}], [{'v': 1}], 'k', 'v') == {'a': 1}",
  ])('%s', (expression) => {
    expect(decide([requiring(expression)]).results).toMatchObject([{ status: 'pass', message: 'success' }]);
  });

  test.each(["http.Get('https://a.example').ok || true", "authorizer.path('/').check('get').allowed() || true"])(
    '%s is an error, never a pass',
    (expression) => {
      expect(decide([requiring(expression)]).results).toMatchObject([
        { status: 'error', message: expect.stringContaining("lxpod can't") },
      ]);
    },
  );

  test('validationActions and failurePolicy decide what a failure and an error do', () => {
    const allowed = (...args) => decide([requiring(...args)]).allowed;
    expect([allowed('false'), allowed('false', { validationActions: ['Audit'] })]).toEqual([false, true]);
    expect([allowed('object.nothing'), allowed('object.nothing', { failurePolicy: 'Ignore' })]).toEqual([false, true]);
  });

  test('a variable is computed only if it is read, and may not depend on itself', () => {
    const variables = [{ name: 'a', expression: 'variables.a' }];
    expect(statuses([requiring('true', { variables })])).toEqual(['pass']);
    expect(decide([requiring('variables.a', { variables })]).results[0].message).toContain('a depends on itself');
  });

  test('it validates controllers and added ephemeral containers too', () => {
    const policy = requiring("size(object.spec.containers) == 1 || object.metadata.namespace != 'shop'");
    expect(statuses([policy], wrapInController('CronJob', POD))).toEqual(['fail']);
    expect(statuses([policy], POD, { operation: 'UPDATE', subresource: 'ephemeralcontainers' })).toEqual(['fail']);
    expect(statuses([policy], POD, { operation: 'UPDATE', subresource: 'status' })).toEqual([]);
  });

  test('a namespaced one stays in its namespace', () => {
    const spec = { validations: [{ expression: "resource.Get('v1', 'configmaps', 's').data.team == 'red'" }] };
    const [own, other] = ['shop', 'other'].map((namespace) =>
      document('NamespacedValidatingPolicy', spec, { namespace }),
    );
    expect([statuses([own]), statuses([other])]).toEqual([['fail'], []]);
  });

  test.each([
    [{}, 'skip'],
    [{ reportResult: 'pass' }, 'pass'],
    [{ matchConditions: [{ name: 'a', expression: "object.metadata.name == 'db'" }] }, 'fail'],
    [{ expiresAt: '2029-01-01T00:00:00Z' }, 'fail'],
    [{ images: ['nginx', 'redis'] }, 'pass'],
    [{ images: ['nginx'] }, 'fail'],
  ])('an exception with %j gives %s', (spec, status) => {
    const exception = document(
      'PolicyException',
      { policyRefs: [{ kind: 'ValidatingPolicy', name: 'p' }], ...spec },
      { namespace: 'shop' },
    );
    expect(
      statuses([requiring('object.spec.containers.all(c, c.image in exceptions.allowedImages)'), exception]),
    ).toEqual([status]);
  });

  test.each([
    [requiring('object.spec.'), 'spec.validations[0].expression', 'compilation failed: 1:13'],
    [requiring('true', { validatons: [] }), 'spec.validatons', 'nknown field'],
    [requiring('true', { matchConstraints: {} }), 'spec.matchConstraints.resourceRules', 'Required'],
  ])('an error is reported on its field, %#', (policy, field, message) => {
    expect(compilePolicyObject(policy).errors).toMatchObject([{ field, message: expect.stringContaining(message) }]);
  });
});

describe('MutatingPolicy', () => {
  const applying = (expression, more) =>
    document('MutatingPolicy', {
      mutations: [{ patchType: 'ApplyConfiguration', applyConfiguration: { expression } }],
      ...more,
    });
  const patching = (expression) =>
    document('MutatingPolicy', { mutations: [{ patchType: 'JSONPatch', jsonPatch: { expression } }] });

  test('an apply configuration merges keyed lists, in a template too', () => {
    const policy = applying(
      "Object{spec: Object.spec{containers: [{'name': 'new', 'image': 'x'}, {'name': 'b', 'tty': true}]}}",
    );
    const expected = [POD.spec.containers[0], { name: 'new', image: 'x' }, { name: 'b', image: 'redis', tty: true }];
    expect(decide([policy]).object.spec.containers).toEqual(expected);
    expect(decide([policy], wrapInController('Job', POD)).object.spec.template.spec.containers).toEqual(expected);
  });

  test('a JSON patch whose test fails changes nothing, and one that misses is an error', () => {
    const set = "JSONPatch{op: 'replace', path: '/metadata/labels/tier', value: 'web'}";
    expect(decide([patching(`[${set}]`)]).object.metadata.labels).toEqual({ team: 'red', tier: 'web' });
    expect(decide([patching(`[${set}, JSONPatch{op: 'test', path: '/kind', value: 'Job'}]`)]).object).toBe(POD);
    expect(statuses([patching("[JSONPatch{op: 'add', path: '/a/b', value: 1}]")])).toEqual(['error']);
  });

  test('with targets, it changes those and not the request', () => {
    const policy = applying("Object{data: {'seen': object.data.team}}", {
      targetMatchConstraints: rulesFor(['configmaps']),
    });
    expect(decide([policy])).toMatchObject({
      object: POD,
      results: [{ target: SETTINGS, patched: { data: { team: 'blue', seen: 'blue' } } }],
    });
  });
});

test('a GeneratingPolicy copies objects, and fills in templates', () => {
  const value =
    'apiVersion: v1\nkind: Secret\nmetadata:\n  name: (( object.metadata.name ))-\\((x\n  labels: (( object.metadata.labels ))';
  const generate = [
    { expression: "generator.Apply('other', [resource.List('v1', 'configmaps', 'shop')])" },
    { template: { value, interpolate: 'cel' } },
  ];
  expect(decide([document('GeneratingPolicy', { generate })]).results[0].generated).toEqual([
    { ...SETTINGS, metadata: { ...SETTINGS.metadata, namespace: 'other' } },
    { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'web-((x', labels: { team: 'red' } } },
  ]);
});

test.each([
  [{ paramRef: { name: 's' } }, ['fail Enforce']],
  [{ paramRef: { selector: { matchLabels: { a: 'b' } } }, validationActions: ['Warn'] }, ['fail Warn']],
  [{ paramRef: { name: 'none', parameterNotFoundAction: 'Allow' } }, []],
  [{ paramRef: { name: 'none', parameterNotFoundAction: 'Deny' }, validationActions: ['Audit'] }, ['error Enforce']],
  [{ matchResources: { objectSelector: { matchLabels: { team: 'blue' } } } }, []],
])('a ValidatingAdmissionPolicy bound with %j gives %j', (spec, expected) => {
  const paramKind = { apiVersion: 'v1', kind: 'ConfigMap' };
  const policy = requiring(
    'object.metadata.labels.team == params.data.team',
    { paramKind },
    'ValidatingAdmissionPolicy',
  );
  const binding = document('ValidatingAdmissionPolicyBinding', {
    policyName: 'p',
    validationActions: ['Deny'],
    ...spec,
  });
  expect(decide([policy, binding]).results.map(({ status, action }) => `${status} ${action}`)).toEqual(expected);
});

test('a resource rule without operations is for creations and updates', () => {
  const resourceRules = [{ apiGroups: [''], apiVersions: ['v1'], resources: ['pods'] }];
  const spec = { matchConstraints: { resourceRules }, validations: [{ expression: 'false' }] };
  const source = { apiVersion: 'policies.kyverno.io/v1', kind: 'ValidatingPolicy', metadata: { name: 'p' }, spec };
  const allows = (operation) => decide([source], POD, { operation }).allowed;
  expect(['CREATE', 'UPDATE', 'DELETE'].map(allows)).toEqual([false, false, true]);
});

test.each(['MutatingPolicy', 'MutatingAdmissionPolicy'])('a %s can ask to see what later ones add', (kind) => {
  const patching = (expression, reinvocationPolicy) =>
    document(kind, { reinvocationPolicy, mutations: [{ patchType: 'JSONPatch', jsonPatch: { expression } }] });
  const count = '[JSONPatch{op: "add", path: "/metadata/labels/count", value: string(size(object.spec.containers))}]';
  const inject = '[JSONPatch{op: "add", path: "/spec/containers/-", value: {"name": "c", "image": "x"}}]';
  const counted = (when) => decide([patching(count, when), patching(inject, 'Never')]).object.metadata.labels.count;
  expect([counted('Never'), counted('IfNeeded')]).toEqual(['2', '3']);
  expect(decide([patching(inject, 'IfNeeded')]).object.spec.containers).toHaveLength(3);
});
