// Webhooks and their configurations, with what kube-apiserver makes of them. The parity test checks these expectations.
import { expect } from 'vitest';
import { answering, configuration, patching, rulesFor } from './webhook.ts';

const says = (response) => answering(() => response);
const refuses = (status) => says({ allowed: false, status });
const raw = (code, text) => (_, response) => void response.writeHead(code, { 'content-type': 'text/plain' }).end(text);
const changed = (change) => async (review) => change(await says({})(review));
const set = (key, value) => patching({ op: 'add', path: `/data/${key}`, value });
const condition = (...expressions) => ({
  matchConditions: expressions.map((expression, index) => ({ name: `c${index}`, expression })),
});
const V1BETA1 = { admissionReviewVersions: ['v9', 'v1beta1', 'v1'] };
const IGNORE = { failurePolicy: 'Ignore' };

const stored = (data, warning) => ({ code: 201, data: { a: '1', ...data }, warning });
const refused = (code, message, reason) => ({ code, reason, message: expect.stringMatching(message) });
const denied = (code, ending, reason) =>
  refused(code, `^admission webhook "\\S+" denied the request${ending}$`, reason);
const failed = (ending) =>
  refused(500, `^Internal error occurred: failed calling webhook "\\S+": ${ending}`, 'InternalError');
const invalid = (ending) => failed(`received invalid webhook response: ${ending}`);

/** Appends its letter to the key `order`. */
const appends = (letter) => answering(({ object }) => set('order', (object.data.order ?? '') + letter));
const IF_NEEDED = { reinvocationPolicy: 'IfNeeded' };

/**
 * The outcome of creating a ConfigMap with the data `a: '1'`, under one configuration. A webhook is a handler, or a
 * handler and its fields.
 */
export const ANSWERS = {
  'an approval': ['Validating', [says({})], stored()],
  'a warning': ['Validating', [says({ warnings: ['mind "it"'] })], stored({}, '299 - "mind \\"it\\""')],
  'a bare denial': ['Validating', [refuses()], denied(400, ' without explanation')],
  'a denial with a reason': ['Mutating', [refuses({ reason: 'Odd', code: 200 })], denied(400, ': Odd', 'Odd')],
  'a denial with a code': ['Validating', [refuses({ message: 'no', code: 418 })], denied(418, ': no')],
  'a denial under Ignore': ['Validating', [[refuses({ message: 'no' }), IGNORE]], denied(400, ': no')],
  'one denial among approvals': ['Validating', [says({}), refuses({ message: 'no' }), says({})], denied(400, ': no')],
  'nulls in a response': ['Mutating', [says({ status: null, patch: null, patchType: null, warnings: null })], stored()],

  'a server error': [
    'Validating',
    [raw(500, 'oops')],
    failed('failed to call webhook: an error on the server \\("oops"\\)'),
  ],
  'a missing path': [
    'Validating',
    [raw(404, '')],
    failed('failed to call webhook: the server could not find the requested'),
  ],
  'a server error under Ignore': ['Mutating', [[raw(500, 'oops'), IGNORE], says(set('b', '2'))], stored({ b: '2' })],
  'text that is no JSON': ['Validating', [raw(200, 'fine')], failed('failed to call webhook: ')],
  'no answer in time': [
    'Validating',
    [[() => {}, { timeoutSeconds: 1 }]],
    failed('failed to call webhook: Post "https://\\S+\\?timeout=1s": '),
  ],
  'no response': [
    'Validating',
    [changed((review) => ({ ...review, response: null }))],
    invalid('webhook response was absent$'),
  ],
  'another UID': ['Validating', [says({ uid: 'x' })], invalid('expected response.uid="\\S+", got "x"$')],
  'no kind': [
    'Validating',
    [changed(({ response }) => ({ response }))],
    invalid('expected webhook response of admission.k8s.io/v1, Kind=AdmissionReview, got /, Kind=$'),
  ],
  'a verdict that is text': ['Validating', [says({ allowed: 'false' })], failed('')],
  'a patch when validating': [
    'Validating',
    [says(set('b', '2'))],
    invalid('validating webhook may not return response.patch$'),
  ],
  'a patch with no type': [
    'Mutating',
    [says({ ...set('b', '2'), patchType: undefined })],
    invalid('webhook returned response.patch but not response.patchType$'),
  ],
  'a type with no patch': [
    'Mutating',
    [says({ patchType: 'JSONPatch' })],
    invalid('webhook returned response.patchType but not response.patch$'),
  ],
  'another type of patch': [
    'Mutating',
    [says({ ...set('b', '2'), patchType: 'Merge' })],
    failed('unsupported patch type "Merge"$'),
  ],
  'a patch that is no list': [
    'Mutating',
    [says({ patchType: 'JSONPatch', patch: btoa('{}') })],
    failed('received undecodable patch in webhook response: '),
  ],
  'v1beta1, which is not checked': [
    'Mutating',
    [[({ apiVersion }) => ({ response: { allowed: true, patch: set('b', apiVersion).patch } }), V1BETA1]],
    stored({ b: 'admission.k8s.io/v1beta1' }),
  ],

  'a replacement of a missing key': [
    'Mutating',
    [says(patching({ op: 'replace', path: '/data/b', value: '2' }))],
    stored({ b: '2' }),
  ],
  'the removal of the kind': [
    'Mutating',
    [says(patching({ op: 'remove', path: '/kind' }, { op: 'remove', path: '/apiVersion' }))],
    stored(),
  ],
  'an unknown field': ['Mutating', [says(patching({ op: 'add', path: '/odd', value: 1 }))], stored()],
  "a patch that doesn't apply, even under Ignore": [
    'Mutating',
    [[says(patching({ op: 'add', path: '/odd/key', value: 1 })), IGNORE]],
    refused(500, '^Internal error occurred: ', 'InternalError'),
  ],
  'a value of the wrong type': [
    'Mutating',
    [says(set('b', 2))],
    refused(500, '^Internal error occurred: ', 'InternalError'),
  ],
  'an invalid result': [
    'Mutating',
    [says(set('no key', '2'))],
    refused(422, 'is invalid: data\\[no key\\]', 'Invalid'),
  ],
  'mutations in order': ['Mutating', [appends('a'), appends('b')], stored({ order: 'ab' })],
  'one reinvocation': ['Mutating', [[appends('a'), IF_NEEDED], appends('b')], stored({ order: 'aba' })],
  'a reinvocation that causes another': [
    'Mutating',
    [
      [appends('a'), IF_NEEDED],
      [appends('b'), IF_NEEDED],
    ],
    stored({ order: 'abab' }),
  ],
  'no reinvocation after no change': [
    'Mutating',
    [[appends('a'), IF_NEEDED], says(set('a', '1'))],
    stored({ order: 'a' }),
  ],
  'no first call in the second round': [
    'Mutating',
    [[appends('a'), { ...IF_NEEDED, ...condition('has(object.data.order)') }], appends('b')],
    stored({ order: 'b' }),
  ],

  'no rules': ['Validating', [[refuses(), { rules: [] }]], stored()],
  'another operation': ['Validating', [[refuses(), { rules: rulesFor('*', { operations: ['UPDATE'] }) }]], stored()],
  'another scope': ['Validating', [[refuses(), { rules: rulesFor('*', { scope: 'Cluster' }) }]], stored()],
  'another namespace': ['Validating', [[refuses(), { namespaceSelector: { matchLabels: { a: 'b' } } }]], stored()],
  'a false condition beside a broken one': [
    'Validating',
    [[refuses(), condition('object.data.b == "1"', 'false')]],
    stored(),
  ],
  'a broken condition': [
    'Validating',
    [[says({}), condition('object.data.b == "1"')]],
    refused(403, `is forbidden: expression 'object.data.b == "1"' resulted in error: no such key: b$`, 'Forbidden'),
  ],
  'a broken condition under Ignore': [
    'Validating',
    [[refuses(), { ...IGNORE, ...condition('object.data.b == "1"') }]],
    stored(),
  ],
  'conditions that ask the authorizer': [
    'Validating',
    [
      [
        refuses(),
        condition(
          "authorizer.requestResource.check('delete').allowed()",
          "!authorizer.path('/x').check('get').errored()",
        ),
      ],
    ],
    denied(400, ' without explanation'),
  ],
};

const service = (more) => ({ clientConfig: { service: { namespace: 'a', name: 'a', ...more } } });
const url = (text) => ({ clientConfig: { url: text } });

/** A webhook's fields, and the causes for which its configuration is refused, as `FIELD TYPE`. */
export const CONFIGURATIONS = [
  [{ name: 'a.example' }, ['name Invalid']],
  [{ name: '' }, ['name Required']],
  [
    { sideEffects: undefined, admissionReviewVersions: [] },
    ['sideEffects Required', 'admissionReviewVersions Required'],
  ],
  [{ sideEffects: 'Some', failurePolicy: 'Maybe' }, ['failurePolicy NotSupported', 'sideEffects NotSupported']],
  [{ matchPolicy: '', reinvocationPolicy: 'Always' }, ['matchPolicy NotSupported', 'reinvocationPolicy NotSupported']],
  [{ timeoutSeconds: 0 }, ['timeoutSeconds Invalid']],
  [{ timeoutSeconds: 31 }, ['timeoutSeconds Invalid']],
  [
    { admissionReviewVersions: ['v2', 'v2', '2'] },
    ['admissionReviewVersions[1] Invalid', 'admissionReviewVersions[2] Invalid', 'admissionReviewVersions Invalid'],
  ],
  [
    { objectSelector: { matchExpressions: [{ key: 'a', operator: 'In' }] } },
    ['objectSelector.matchExpressions[0].values Required'],
  ],
  [{ rules: [{}] }, ['operations', 'apiGroups', 'apiVersions', 'resources'].map((key) => `rules[0].${key} Required`)],
  [
    { rules: rulesFor('a', { operations: ['*', 'GET'] }) },
    ['rules[0].operations Invalid', 'rules[0].operations[1] NotSupported'],
  ],
  [
    { rules: rulesFor('a', { apiVersions: ['*', ''] }) },
    ['rules[0].apiVersions Invalid', 'rules[0].apiVersions[1] Required'],
  ],
  [{ rules: rulesFor('a', { scope: 'Node' }) }, ['rules[0].scope NotSupported']],
  [{ rules: rulesFor('a/* a/b */c d/c') }, ['rules[0].resources[1] Invalid', 'rules[0].resources[3] Invalid']],
  [{ rules: rulesFor('*/* a') }, ['rules[0].resources Invalid']],
  [{ rules: rulesFor('* a') }, ['rules[0].resources Invalid']],
  [{ rules: rulesFor('a * a/b a/*') }, []],
  [{ clientConfig: {} }, ['clientConfig Required']],
  [{ clientConfig: { ...service().clientConfig, url: 'https://a.example' } }, ['clientConfig Required']],
  [url('https://[::1]:8443/a/b?'), []],
  [url('http://a.example'), ['clientConfig.url Invalid']],
  [url('a.example'), ['clientConfig.url Invalid', 'clientConfig.url Invalid']],
  [url('https://me@a.example/?b#c'), Array(3).fill('clientConfig.url Invalid')],
  [url('https://a.example:port'), ['clientConfig.url Required']],
  [
    service({ name: '', namespace: '', port: 0 }),
    [
      'clientConfig.service.name Required',
      'clientConfig.service.namespace Required',
      'clientConfig.service.port Invalid',
    ],
  ],
  [service({ path: '/a/b.c/' }), []],
  [service({ path: '/a//B' }), Array(2).fill('clientConfig.service.path Invalid')],
  [service({ path: 'ab' }), ['clientConfig.service.path Invalid']],
  [condition("authorizer.group('').resource('pods').labelSelector('a').check('list').allowed()"), []],
  [condition('1 +'), ['matchConditions[0].expression Invalid']],
  [condition('params.a == 1'), ['matchConditions[0].expression Invalid']],
  [condition("request.userInfo.extra['a'].exists(each, each == request.namespace) || request.options.b == 1"), []],
  ...["request.userInfo.name == 'a'", "request.dryRun == 'true'", 'request.name', '1 + 1'].map((expression) => [
    condition(expression),
    ['matchConditions[0].expression Invalid'],
  ]),
  [condition(' '), ['matchConditions[0].expression Required']],
  [condition(...Array(65).fill('true')), ['matchConditions TooMany']],
  [
    { matchConditions: ['a', 'a', '-'].map((name) => ({ name, expression: 'true' })) },
    ['matchConditions[1].name Duplicate', 'matchConditions[2].name Invalid'],
  ],
];

/** The configuration for a row of ANSWERS. `more` has fields for each webhook. */
export function configurationFor([type, webhooks], name, server, more) {
  const all = webhooks.map((each) => [each].flat());
  return configuration(
    type,
    name,
    ...all.map(([handler, fields]) => ({ clientConfig: server.serve(handler), ...more, ...fields })),
  );
}

/** A response in the terms of ANSWERS. */
export const outcomeOf = ({ code, body: { data, reason, message }, headers: { warning } }) => ({
  code,
  data,
  reason,
  message,
  warning,
});

/** A response in the terms of CONFIGURATIONS. */
export const causesOf = ({ body }) =>
  (body.details?.causes ?? []).map(
    ({ field, reason }) => `${field.replace('webhooks[0].', '')} ${reason.replace('FieldValue', '')}`,
  );
