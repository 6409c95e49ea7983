// A ValidatingAdmissionPolicy and two webhooks, on the local API and on a real kube-apiserver, report what they are shown
// of each request.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { canonicalJson } from '../../src/base/json.ts';
import { PATCH_TYPES } from '../../src/kube/types/meta.ts';
import { configMap, pod, send, startApi } from '../support/api.ts';
import { has } from '../support/prerequisites.ts';
import { ANSWERS, causesOf, configurationFor, CONFIGURATIONS, outcomeOf } from '../support/webhook-cases.ts';
import { answering, configuration, pathOf, startWebhook } from '../support/webhook.ts';
import { eventually } from './support/host.ts';
import { startKubeApiserver } from './support/kube-apiserver.ts';

const POLICIES = '/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies';
const BINDINGS = '/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings';
const N = '/api/v1/namespaces';
const [C, P, S] = ['configmaps', 'pods', 'serviceaccounts'].map((plural) => `${N}/default/${plural}`);
const at = (apiVersion, plural) => `/apis/${apiVersion}/namespaces/default/${plural}`;
const [D, WIDGETS] = [at('apps/v1', 'deployments'), at('example.com/v1', 'widgets')];
const [OLD_SCALERS, SCALERS] = ['v1', 'v2'].map((version) => at(`autoscaling/${version}`, 'horizontalpodautoscalers'));

const named = (name, metadata) => ({ metadata: { name, ...metadata } });
const merge = (path, body) => ['PATCH', path, body, PATCH_TYPES.merge];
const apply = (path, body) => ['PATCH', `${path}?fieldManager=test`, body, PATCH_TYPES.apply];
const labelled = { metadata: { labels: { a: 'b' } } };
const held = (name) => named(name, { finalizers: ['example.com/hold'] });
const containers = (cpu) => [{ name: 'main', image: 'x:1', resources: { requests: { cpu } } }];
const podNamed = (name, spec) => pod(name, { serviceAccountName: 'default', containers: containers('100m'), ...spec });
const eviction = (name, more) => ({ apiVersion: 'policy/v1', kind: 'Eviction', ...named(name), ...more });
const scale = (name, replicas) => ({ apiVersion: 'autoscaling/v1', kind: 'Scale', ...named(name), spec: { replicas } });
const scaler = (name, more) => ({
  ...named(name),
  spec: { scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'd' }, maxReplicas: 3, ...more },
});
/** kube-apiserver would add it to a new Node. */
const NOT_READY = { key: 'node.kubernetes.io/not-ready', effect: 'NoSchedule' };
const cpuShare = {
  type: 'Resource',
  resource: { name: 'cpu', target: { type: 'Utilization', averageUtilization: 70 } },
};
const widgetVersion = (name) => ({
  name,
  served: true,
  storage: name === 'v1',
  schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
  subresources: { status: {}, scale: { specReplicasPath: '.spec.size', statusReplicasPath: '.status.size' } },
});
const widget = (name, version) => ({ apiVersion: `example.com/${version}`, kind: 'Widget', ...named(name) });

/** The objects that the requests need. */
const PREPARATION = [
  [
    'POST',
    '/apis/apiextensions.k8s.io/v1/customresourcedefinitions',
    {
      ...named('widgets.example.com'),
      spec: {
        group: 'example.com',
        scope: 'Namespaced',
        names: { plural: 'widgets', kind: 'Widget' },
        versions: ['v1', 'v2'].map(widgetVersion),
      },
    },
  ],
  ...['p', 'evicted', 'unbound'].map((name) => ['POST', P, podNamed(name)]),
  ['POST', P, podNamed('placed', { nodeName: 'elsewhere' })],
  ['POST', S, named('s')],
  ['POST', C, held('leaving')],
  ['DELETE', `${C}/leaving`],
  ['POST', C, named('listed', { labels: { listed: 'yes' } })],
  ['POST', N, held('closing')],
  ['POST', `${N}/closing/pods`, { ...podNamed('p'), ...held('p') }],
  ['DELETE', `${N}/closing`],
  ['POST', WIDGETS, { ...widget('w', 'v1'), spec: { size: 1 } }],
];

/** The order matters, because each request is really carried out in the end. */
const REQUESTS = {
  create: ['POST', C, configMap('a', { x: '1' })],
  'create with options': ['POST', `${C}?dryRun=All&fieldManager=me&fieldValidation=Strict`, configMap('b')],
  'create with a generated name': ['POST', C, { metadata: { generateName: 'generated-' } }],
  'create what exists': ['POST', C, configMap('a')],
  'create what is invalid': ['POST', C, configMap('_')],
  'create in no namespace': ['POST', `${N}/nowhere/configmaps`, configMap('a')],
  'create with an empty kind': ['POST', C, { apiVersion: '', kind: '', ...named('bare') }],
  'create a Pod': ['POST', P, podNamed('new')],
  'create what has no namespace': ['POST', '/apis/rbac.authorization.k8s.io/v1/clusterroles', named('r')],
  update: ['PUT', `${C}/a`, configMap('a', { x: '2' })],
  'update with no change': ['PUT', `${C}/a`, configMap('a', { x: '2' })],
  'update as a dry run': ['PUT', `${C}/a?dryRun=All`, configMap('a')],
  'update what is missing': ['PUT', `${C}/missing`, configMap('missing')],
  'merge patch': merge(`${C}/a?fieldManager=me`, labelled),
  'JSON patch': ['PATCH', `${C}/a`, [{ op: 'remove', path: '/data' }], PATCH_TYPES.json],
  'strategic patch': ['PATCH', `${C}/a?dryRun=All`, { data: { y: '1' } }, PATCH_TYPES.strategic],
  'apply that creates': apply(`${C}/applied`, configMap('applied', { x: '1' })),
  'apply that updates': apply(`${C}/applied`, configMap('applied', { x: '2' })),
  'delete as a dry run': ['DELETE', `${C}/a?dryRun=All`],
  'delete with options': ['DELETE', `${C}/a`, { propagationPolicy: 'Background', gracePeriodSeconds: 5 }],
  delete: ['DELETE', `${C}/applied`],
  'delete what is missing': ['DELETE', `${C}/missing`],
  'delete a collection': ['DELETE', `${C}?labelSelector=listed`],
  'label a terminating object': merge(`${C}/leaving`, labelled),
  'delete a terminating object': ['DELETE', `${C}/leaving`],
  'release a terminating object': merge(`${C}/leaving`, { metadata: { finalizers: null } }),

  status: merge(`${P}/p/status`, { status: { message: 'hello' } }),
  resize: ['PATCH', `${P}/p/resize`, { spec: { containers: containers('200m') } }, PATCH_TYPES.strategic],
  ephemeralcontainers: merge(`${P}/p/ephemeralcontainers`, {
    spec: { ephemeralContainers: [{ name: 'debug', image: 'x:1' }] },
  }),
  'binding as a dry run': ['POST', `${P}/unbound/binding?dryRun=All`, { ...named('unbound'), target: { name: 'n' } }],
  binding: ['POST', `${P}/unbound/binding`, { ...named('unbound'), target: { kind: 'Node', name: 'n' } }],
  'binding of a missing Pod': ['POST', `${P}/missing/binding`, { ...named('missing'), target: { name: 'n' } }],
  'eviction as a dry run': ['POST', `${P}/evicted/eviction?dryRun=All`, eviction('evicted')],
  'eviction that holds a dry run': [
    'POST',
    `${P}/evicted/eviction`,
    eviction('evicted', { deleteOptions: { dryRun: ['All'] } }),
  ],
  eviction: ['POST', `${P}/evicted/eviction`, eviction('evicted', { deleteOptions: { gracePeriodSeconds: 3 } })],
  'eviction of a missing Pod': ['POST', `${P}/missing/eviction`, eviction('missing')],
  'eviction in a terminating namespace': ['POST', `${N}/closing/pods/p/eviction`, eviction('p')],
  // With no upgrade and no node, an admitted connection gets no further than a 400.
  exec: ['POST', `${P}/p/exec?command=sh&command=-c&stdin=true&stdout=1&stderr=false&tty=true&container=main`],
  'exec by GET': ['GET', `${P}/p/exec?command=id&stderr=true`],
  'exec in a missing Pod': ['POST', `${P}/missing/exec?command=id&stdout=true`],
  attach: ['POST', `${P}/p/attach?stdin=true&stdout=true&container=main`],
  portforward: ['POST', `${P}/p/portforward`],
  'portforward with ports': ['GET', `${P}/p/portforward?ports=80,443`],
  log: ['GET', `${P}/p/log`],
  'delete a Pod': ['DELETE', `${P}/placed`],
  'shorten its grace period': ['DELETE', `${P}/placed?gracePeriodSeconds=0`],
  token: ['POST', `${S}/s/token`, { spec: { audiences: ['a'], expirationSeconds: 700 } }],
  'token with defaults': ['POST', `${S}/s/token?dryRun=All`, { spec: { audiences: ['a'] } }],
  'token of a missing account': ['POST', `${S}/missing/token`, { spec: { audiences: ['a'] } }],

  'create a Deployment': [
    'POST',
    D,
    {
      ...named('d'),
      spec: { selector: { matchLabels: { a: 'b' } }, template: { ...labelled, spec: { containers: containers('1') } } },
    },
  ],
  'update a scale': ['PUT', `${D}/d/scale`, scale('d', 2)],
  'patch a scale': merge(`${D}/d/scale`, { spec: { replicas: 0 } }),
  'apply a scale': ['PATCH', `${D}/d/scale?fieldManager=test&force=true`, scale('d', 3), PATCH_TYPES.apply],
  'scale a custom object': merge(`${WIDGETS}/w/scale`, { spec: { replicas: 2 } }),
  'status of a custom object': merge(`${WIDGETS}/w/status`, { status: { size: 2 } }),

  'create a Namespace': ['POST', N, held('n')],
  'update a Namespace': merge(`${N}/n`, labelled),
  'status of a Namespace': merge(`${N}/n/status`, { status: { conditions: [{ type: 'A', status: 'True' }] } }),
  finalize: [
    'PUT',
    `${N}/n/finalize`,
    {
      ...held('n'),
      metadata: { ...held('n').metadata, ...labelled.metadata },
      spec: { finalizers: ['example.com/other'] },
    },
  ],
  'delete a Namespace': ['DELETE', `${N}/n`],
  'delete a system Namespace': ['DELETE', `${N}/default`],

  'create an Event': [
    'POST',
    `${N}/default/events`,
    { ...named('e'), involvedObject: { namespace: 'default' }, reportingComponent: 'a', reportingInstance: 'b' },
  ],
  'delete an Event by its second view': ['DELETE', `${at('events.k8s.io/v1', 'events')}/e`],
  'create a Node': ['POST', '/api/v1/nodes', { ...named('n'), spec: { taints: [NOT_READY] } }],
  'create in the version of the policy': ['POST', SCALERS, scaler('new', { metrics: [cpuShare] })],
  'create in an older version': ['POST', OLD_SCALERS, scaler('old', { targetCPUUtilizationPercentage: 50 })],
  'update in an older version': merge(`${OLD_SCALERS}/new`, { spec: { targetCPUUtilizationPercentage: 60 } }),
  'delete in an older version': ['DELETE', `${OLD_SCALERS}/new`],
  "create in a custom kind's other version": ['POST', at('example.com/v2', 'widgets'), widget('other', 'v2')],
  "scale in a custom kind's other version": merge(`${at('example.com/v2', 'widgets')}/w/scale`, scale('w', 3)),
  'access review': [
    'POST',
    '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews',
    { spec: { resourceAttributes: { verb: 'get' } } },
  ],
  'change a policy': merge(`${POLICIES}/observed`, labelled),
};

const without = (map, keys) => `${map}.transformMap(k, v, !(k in ${JSON.stringify(keys)}), v)`;
const shown = (object) =>
  `${object} == null ? dyn(null) : dyn([${without(object, ['metadata'])},
    ${without(`${object}.?metadata.orValue({})`, ['managedFields', 'resourceVersion', 'generation'])}])`;
const FIELDS =
  'operation kind resource subResource requestKind requestResource requestSubResource name namespace dryRun options';
const REPORT = [
  ...FIELDS.split(' ').map((field) => [field, `has(request.${field}) ? dyn(request.${field}) : dyn('none')`]),
  ['namespaceObject', `namespaceObject == null ? 'none' : namespaceObject.metadata.name`],
  ...['object', 'oldObject'].map((object) => [object, shown(object)]),
];

const everything = (apiGroups, apiVersions) => ({ apiGroups, apiVersions, operations: ['*'], resources: ['*/*'] });
/**
 * A policy that denies each request of the user named after it. For two groups it matches one version, to test
 * conversion.
 */
const policyFor = (user) => ({
  ...named(user),
  spec: {
    matchConstraints: {
      resourceRules: [
        everything(['autoscaling'], ['v2']),
        everything(['example.com'], ['v1']),
        everything(
          ['', 'apps', ...['admissionregistration', 'authorization', 'rbac.authorization'].map((of) => `${of}.k8s.io`)],
          ['*'],
        ),
      ],
    },
    matchConditions: [{ name: 'user', expression: `request.userInfo.username == '${user}'` }],
    validations: [
      {
        expression: 'false',
        messageExpression: REPORT.map(([name, value]) => `'<${name}=%s>'.format([${value}])`).join(' + '),
      },
    ],
  },
});

/**
 * The two servers differ in how they print a map, and in their random values. Only kube-apiserver writes out some fields
 * that are null, and gives the deletion of a Namespace a precondition of its own.
 */
const normalized = (text) =>
  text
    .replace(/["\\ ]/g, '')
    .replace(/\w{8}(-\w{4}){3}-\w{12}/g, 'UID')
    .replace(/\d{4}-\d\d-\d\dT[\d:]+Z/g, 'TIME')
    .replace(/(?<=[{,])\w+:null,|,?\w+:null(?=})|,preconditions:{uid:UID}/g, '')
    .replace(/generated-\w{5}/g, 'GENERATED');

const reportIn = (text) =>
  Object.fromEntries([...text.matchAll(/<(\w+)=(.*?)>/g)].map(([, name, value]) => [name, normalized(value)]));

/** The fields of an AdmissionRequest, in the form of a policy's report. Only lxpod completes a Scale that is sent. */
function reportOf({ object, ...others }) {
  const request = { ...others, object: object?.kind === 'Scale' ? object.spec : object };
  const withoutVersions = (key, value) => (['managedFields', 'resourceVersion'].includes(key) ? undefined : value);
  const fields = Object.entries(JSON.parse(JSON.stringify(request), withoutVersions));
  return Object.fromEntries(fields.map(([name, value]) => [name, normalized(canonicalJson(value))]));
}

describe.runIf(has('Kubernetes'))('admission sees and answers what it does in kube-apiserver', () => {
  let [servers, hooks] = [];
  /** By server, the reviews that each type of webhook has had. */
  const reviews = new Map();
  const request = ({ client: { transport } }, [method, path, body, type], user) => {
    const as = user && { 'impersonate-user': user, 'impersonate-group': 'system:masters' };
    const headers = () => ({ ...transport.headers?.(), ...as });
    return send({ connect: () => transport.connect(), headers }, { method, path, body, type });
  };

  beforeAll(async () => {
    servers = await Promise.all([startApi(), startKubeApiserver()]);
    const policies = Object.entries({ denied: 'Deny', observed: 'Warn' }).flatMap(([user, action]) => [
      ['POST', POLICIES, policyFor(user)],
      ['POST', BINDINGS, { ...named(user), spec: { policyName: user, validationActions: [action] } }],
    ]);
    hooks = await startWebhook();
    const { matchConstraints, matchConditions } = policyFor('observed').spec;
    const answers = Object.values(ANSWERS).map((row, index) =>
      configurationFor(row, `case-${index}`, hooks, { objectSelector: { matchLabels: { case: String(index) } } }),
    );
    for (const server of servers) {
      reviews.set(server, {});
      const observers = ['Mutating', 'Validating'].map((type) => {
        const clientConfig = hooks.serve(
          answering((sent) => void (reviews.get(server)[type] ??= []).push(reportOf(sent))),
        );
        return configuration(type, 'observer', {
          clientConfig,
          rules: matchConstraints.resourceRules,
          matchConditions,
        });
      });
      const webhooks = [...answers, ...observers].map((each) => ['POST', pathOf(each), each]);
      for (const each of [...policies, ...PREPARATION, ...webhooks]) {
        await eventually(async () => {
          const { code, body } = await request(server, each);
          expect(code, body.message).toBeLessThan(300);
        });
      }
      // kube-apiserver takes a moment to put a policy in force.
      const trial = ['POST', `${C}?dryRun=All`, named('trial')];
      await eventually(async () => (await request(server, trial, 'observed')).headers.warning);
      await eventually(async () => (await request(server, trial, 'denied')).code >= 400);
      // It takes up each type's configurations in the order of their creation.
      await eventually(() =>
        request(server, trial, 'observed').then(() => Object.keys(reviews.get(server)).length === 2),
      );
    }
  });
  afterAll(() => Promise.all([...servers, hooks].map((server) => server.close())));

  /** What a request may change: its object, or else its collection. */
  async function stateOf(server, [, path]) {
    const { body } = await request(server, ['GET', path.replace(/(\/(binding|eviction|finalize|token))?(\?.*)?$/, '')]);
    return body.items ?? body.metadata;
  }

  async function outcomeOn(server, each) {
    const before = await stateOf(server, each);
    const refused = await request(server, each, 'denied');
    const denial = refused.code >= 400 ? reportIn(refused.body.message) : {};
    if (denial.operation) expect(await stateOf(server, each)).toEqual(before);
    reviews.set(server, {});
    const { code, headers } = await request(server, each, 'observed');
    // For example, an eviction must not also be admitted as a deletion.
    const { reason, details } = denial.operation ? refused.body : {};
    const answer = { code: refused.code, reason, opening: details?.causes[0].message.split(':')[0] };
    const operations = new Set(headers.warning?.match(/<operation=\w+/g));
    return { denial, answer, code, operations };
  }

  test.each(Object.entries(REQUESTS))('%s', async (_, each) => {
    const [ours, theirs] = await Promise.all(servers.map((server) => outcomeOn(server, each)));
    expect(ours).toEqual(theirs);
    // kube-apiserver may ask more than once: with a cached object first, and for each step of a Pod's deletion.
    const [ourReviews, theirReviews] = servers.map((server) => reviews.get(server));
    expect(Object.keys(ourReviews)).toEqual(Object.keys(theirReviews));
    for (const [type, [review, ...others]] of Object.entries(ourReviews)) {
      expect(theirReviews[type]).toContainEqual(review);
      expect(others).toEqual([]);
    }
  });

  // The integration tests expect the same of the local API.
  test.each(Object.keys(ANSWERS))('kube-apiserver takes %s as expected', async (name) => {
    const labels = { case: String(Object.keys(ANSWERS).indexOf(name)) };
    const response = await request(servers[1], ['POST', C, configMap(`case-${labels.case}`, { a: '1' }, { labels })]);
    expect(outcomeOf(response)).toEqual(ANSWERS[name][2]);
  });

  test.each(CONFIGURATIONS)('kube-apiserver validates the webhook %j as expected', async (fields, causes) => {
    const body = configuration('Mutating', 'a', { clientConfig: { url: 'https://a.example' }, ...fields });
    expect(causesOf(await request(servers[1], ['POST', `${pathOf(body)}?dryRun=All`, body]))).toEqual(causes);
  });
});
