// Asks the local API and a real kube-apiserver who may do what, and compares the answers.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { DEFAULT_CLUSTER_ROLE_BINDINGS, DEFAULT_CLUSTER_ROLES } from '../../src/apiserver/authz/bootstrap-policy.ts';
import { ADDON_KINDS } from '../../src/cmd/cli/addon-kinds.ts';
import { breakDownRule } from '../../src/apiserver/authz/rbac.ts';
import { Client } from '../../src/client/client.ts';
import {
  account,
  clusterBinding,
  clusterRole,
  createAll,
  requestToken,
  resourceOf,
  rule,
  startAccountsApi,
} from '../support/access.ts';
import { pod } from '../support/api.ts';
import { has } from '../support/prerequisites.ts';
import { accessQuestions } from './support/access-questions.ts';
import { eventually } from './support/host.ts';
import { startKubeApiserver } from './support/kube-apiserver.ts';

/** Each seed has its own roles and bindings, and 100 questions. */
const SEEDS = Array.from({ length: Number(process.env.ACCESS_SEEDS ?? 5) }, (_, index) => index + 1);
const REVIEWS = '/apis/authorization.k8s.io/v1';
const OWN_ROLE = 'system:aggregated-metrics-reader';

let local, real;
const onBoth = (work) => Promise.all([local, real].map(({ client }) => work(client)));

/** Uses one connection to each server, whatever the headers are. */
const lines = new Map();
async function ask({ transport }, { as, headers, type, ...request }) {
  const line = lines.get(transport) ?? { client: new Client({ ...transport, headers: () => line.headers }) };
  lines.set(transport, line);
  const acting = as && { 'impersonate-user': as.user, 'impersonate-group': as.groups };
  line.headers = { ...transport.headers?.(), ...acting, ...headers };
  return line.client.json({ ...request, contentType: type }).then(
    (body) => ({ code: 200, body }),
    (error) => (error.status ? { code: error.status.code, body: error.status } : Promise.reject(error)),
  );
}

const rightsIn = (rules = []) =>
  [...new Set(rules.flatMap((each) => [...breakDownRule(each)]).map((action) => JSON.stringify(action)))].sort();

/** Kubernetes visits bindings in no fixed order, so the order of what it lists can't be compared. */
function essence({ code, body: { message = '', status } }) {
  const sorted = (text, pattern) => [...new Set(text.match(pattern))].sort();
  const missing = (text) => sorted(text, /\w+\.rbac\S+ "[^"]+" not found/g);
  if (code >= 400) {
    const refusal = message
      .replace(/(: RBAC: |; resolution errors: ).*/s, (rest, lead) => lead + missing(rest))
      .replace(/Verbs:\[.*?\]/g, (verbs) => sorted(verbs, /"[^"]+"/g).join());
    return { code, refusal: [401, 403, 404].includes(code) ? refusal.split('\n').sort() : undefined };
  }
  const { allowed, reason = '', resourceRules, nonResourceRules = [], evaluationError = '' } = status ?? {};
  return {
    code,
    allowed,
    reason: allowed ? reason.replace(/"[^"]+"|Cluster|to \w+/g, '') : missing(reason),
    rights: resourceRules && [rightsIn([...resourceRules, ...nonResourceRules]), missing(evaluationError)],
  };
}

async function compare(request, shape = essence) {
  const [ours, theirs] = await onBoth(async (client) => shape(await ask(client, request)));
  expect.soft(ours, JSON.stringify(request)).toEqual(theirs);
  return theirs;
}

/** Kubernetes authorizes from caches. Once the last object of each kind has taken effect, so have the earlier ones. */
async function settle(name) {
  const marks = [clusterRole(name, rule('get', 'pods')), { ...clusterRole(name, rule('list', 'pods')), kind: 'Role' }];
  const bindings = [clusterBinding(marks[0], name), { ...clusterBinding(marks[1], name), kind: 'RoleBinding' }];
  await createAll(real.client, ...marks, ...bindings);
  for (const verb of ['get', 'list']) {
    const spec = {
      user: `system:serviceaccount:default:${name}`,
      resourceAttributes: { verb, resource: 'pods', namespace: 'default' },
    };
    await eventually(
      async () =>
        (await real.client.json({ method: 'POST', path: `${REVIEWS}/subjectaccessreviews`, body: { spec } })).status
          .allowed,
    );
  }
}

describe.runIf(has('Kubernetes'))('as in Kubernetes', () => {
  beforeAll(async () => {
    const limits = { account: { requests: 100, streams: 100, perSecond: Infinity } };
    [local, real] = await Promise.all([startAccountsApi({ limits }), startKubeApiserver({ rbac: true })]);
    // A cluster gets this one from metrics-server.
    const { metadata, rules } = DEFAULT_CLUSTER_ROLES.find((each) => each.metadata.name === OWN_ROLE);
    await createAll(real.client, { ...clusterRole(OWN_ROLE, ...rules), metadata });
    for (const added of ADDON_KINDS.flatMap(({ clusterRoles = [] }) => clusterRoles))
      await createAll(real.client, { ...clusterRole(), ...added });
    await eventually(async () => {
      const [ours, theirs] = await onBoth((client) => resourceOf(client, clusterRole()).get('admin'));
      expect(rightsIn(theirs.rules)).toEqual(rightsIn(ours.rules));
    });
  });
  afterAll(async () => {
    for (const { client } of lines.values()) client.close();
    await Promise.all([local.close(), real.close()]);
    expect(local.loggedErrors).toEqual([]);
  });

  test('the default roles and bindings grant the same', async () => {
    for (const { metadata, roleRef } of [...DEFAULT_CLUSTER_ROLES, ...DEFAULT_CLUSTER_ROLE_BINDINGS]) {
      const path = `/apis/rbac.authorization.k8s.io/v1/clusterrole${roleRef ? 'binding' : ''}s/${metadata.name}`;
      await compare({ method: 'GET', path }, ({ body: { metadata: own, rules, ...rest } }) => ({
        ...rest,
        labels: own.labels,
        rights: rightsIn(rules),
      }));
    }
  });

  test('seeded questions get the same answers, attempts at escalation included', async () => {
    const outcomes = new Set();
    for (const seed of SEEDS) {
      const { objects, questions } = accessQuestions(seed, 100);
      await onBoth((client) => createAll(client, ...objects));
      await settle(`mark-${seed}`);
      for (const question of questions) {
        const { code, allowed } = await compare(question);
        outcomes.add(`${question.kind} ${allowed ?? code !== 403}`);
      }
    }
    // Each kind of question must have been both allowed and denied, except for listing one's own rules.
    expect(outcomes.size).toBe(13);
  }, 1_800_000);

  test('malformed access reviews get the same errors', async () => {
    const [resourceAttributes, nonResourceAttributes] = [{ verb: 'get', namespace: 'default' }, { path: '/a' }];
    const specs = [
      {},
      { user: 'a' },
      { resourceAttributes },
      { user: 'a', resourceAttributes },
      { user: 'a', nonResourceAttributes },
      { user: 'a', resourceAttributes, nonResourceAttributes },
    ];
    const places = [
      'subjectaccess',
      'namespaces/default/localsubjectaccess',
      'namespaces/kube-system/localsubjectaccess',
      'selfsubjectaccess',
      'selfsubjectrules',
    ];
    for (const place of places)
      for (const spec of specs) await compare({ method: 'POST', path: `${REVIEWS}/${place}reviews`, body: { spec } });
    await compare({ method: 'GET', path: `${REVIEWS}/subjectaccessreviews` });
  });

  test('a token authenticates as the same user, with the same rights to impersonate', async () => {
    const acting = clusterRole(
      'acting',
      rule('impersonate', 'users groups serviceaccounts', {
        resourceNames: ['ann', 'staff', 'robot', 'system:anonymous'],
      }),
      rule('impersonate', 'userextras/scope uids', { apiGroups: ['authentication.k8s.io'], resourceNames: ['1'] }),
    );
    await onBoth((client) =>
      createAll(
        client,
        account('robot'),
        pod('robot', { serviceAccountName: 'robot' }),
        acting,
        clusterBinding(acting, 'robot'),
      ),
    );
    await settle('mark');
    const spec = { boundObjectRef: { apiVersion: 'v1', kind: 'Pod', name: 'robot' } };
    const [ours, theirs] = await onBoth((client) => requestToken(client, 'robot', spec));
    const ann = { 'impersonate-user': 'ann' };
    const cases = [
      {},
      ...['ann', 'bob', 'system:anonymous', 'system:serviceaccount:a:robot', 'system:serviceaccount:a:other'].map(
        (user) => ({ 'impersonate-user': user }),
      ),
      ...[['staff'], ['staff', 'system:masters']].map((groups) => ({ ...ann, 'impersonate-group': groups })),
      ...['uid', 'extra-scope', 'extra-a%2fb'].flatMap((part) =>
        ['1', '2'].map((value) => ({ ...ann, [`impersonate-${part}`]: value })),
      ),
    ];
    for (const more of cases) {
      const whoAmI = async (client, token) => {
        const headers = { ...more, authorization: `Bearer ${token}` };
        const { body } = await ask(client, {
          method: 'POST',
          path: '/apis/authentication.k8s.io/v1/selfsubjectreviews',
          body: {},
          headers,
        });
        return JSON.parse(JSON.stringify(body.message ?? body.status).replace(/\w{8}(-\w{4}){3}-\w{12}/g, 'UID'));
      };
      expect
        .soft(await whoAmI(local.withToken(ours), ours), JSON.stringify(more))
        .toEqual(await whoAmI(real.client, theirs));
    }
  });
});
