import fc from 'fast-check';
import { load } from 'js-yaml';
import { describe, expect, test } from 'vitest';
import { SelectorIndex } from '../../../../src/kube/machinery/selector-index.ts';
import { matchesLabels } from '../../../../src/kube/machinery/selector.ts';
import { networkPolicy, pod } from '../../../support/api.ts';
import { checkObjects, checkText } from '../../../support/manifests.ts';

const UDP = [{ port: 53, protocol: 'UDP' }];
const labelled = (matchLabels) => ({ matchLabels });
const expression = (key, operator, values) => ({ matchExpressions: [{ key, operator, ...(values && { values }) }] });
const named = (name) => labelled({ 'kubernetes.io/metadata.name': name });
const KUBE_DNS = labelled({ 'k8s-app': 'kube-dns' });
const to = (namespaceSelector, podSelector) => [{ namespaceSelector, podSelector }];
const block = (cidr, ...except) => [{ ipBlock: { cidr, except } }];

const deny = (podSelector = {}, metadata) => networkPolicy('deny', { podSelector, policyTypes: ['Egress'] }, metadata);
const allow = (podSelector = {}, metadata) => networkPolicy('dns', { podSelector, egress: [{ ports: UDP }] }, metadata);
const app = (name, spec) => pod(name, spec, { labels: { app: name, tier: 'front' } });
const messages = (...objects) => checkObjects(...objects).map(({ message }) => message);
const BLOCKED = "no egress rule admits DNS, so the Pods that this policy selects can't resolve names";

describe('a rule', () => {
  const check = (rule, ...more) => messages(networkPolicy('out', { egress: [rule] }), ...more);

  test.each(
    Object.entries({
      'with nothing': {},
      'for port 53 anywhere': { ports: UDP },
      'for all of UDP': { ports: [{ protocol: 'UDP' }] },
      'for a range': { ports: [{ protocol: 'UDP', port: 1, endPort: 53 }] },
      'for a named port': { ports: [{ protocol: 'UDP', port: 'dns' }] },
      'for every namespace': { to: to({}) },
      'for kube-system': { to: to(named('kube-system')), ports: UDP },
      'for kube-dns in any namespace': { to: to({}, KUBE_DNS), ports: UDP },
      'for a label that admins give kube-system': { to: to(labelled({ name: 'kube-system' })), ports: UDP },
      'for CoreDNS by another label': { to: to({}, labelled({ 'app.kubernetes.io/name': 'coredns' })), ports: UDP },
      'for a port of the CoreDNS chart': { to: to({}, KUBE_DNS), ports: [{ protocol: 'UDP', port: 'udp-53' }] },
      'for OpenShift': { to: to(named('openshift-dns')), ports: [{ protocol: 'UDP', port: 5353 }] },
      'for every address': { to: block('0.0.0.0/0', '169.254.169.254/32') },
      "for kubeadm's address": { to: block('10.96.0.10/32'), ports: UDP },
      "for a node's cache": { to: block('169.254.20.10/32'), ports: UDP },
    }),
  )('%s admits DNS', (_, rule) => expect(check(rule)).toEqual([]));

  test.each(
    Object.entries({
      'for another port': { ports: [{ port: 443 }, { protocol: 'UDP', port: 443 }] },
      'for a range above 53': { ports: [{ protocol: 'UDP', port: 54, endPort: 65_535 }] },
      'for the name of the TCP port': { ports: [{ port: 'dns-tcp' }] },
      "for the policy's own namespace": { to: [{ podSelector: {} }] },
      "for kube-dns in the policy's own namespace": { to: [{ podSelector: KUBE_DNS }], ports: UDP },
      'for another namespace': { to: to(named('monitoring')), ports: UDP },
      'for all but kube-system': { to: to(expression('kubernetes.io/metadata.name', 'NotIn', ['kube-system'])) },
      'for other Pods': { to: to(named('kube-system'), labelled({ app: 'external-dns' })), ports: UDP },
      'for kube-dns on another port': { to: to({}, KUBE_DNS), ports: [{ protocol: 'UDP', port: 5353 }] },
      'for the internet alone': { to: block('0.0.0.0/0', '10.0.0.0/8'), ports: UDP },
      'for a public resolver': { to: block('8.8.8.8/32'), ports: UDP },
      'for one private host': { to: block('192.168.1.5/32') },
    }),
  )('%s does not', (_, rule) => expect(check(rule)).toEqual([BLOCKED]));

  test('may use the labels that the files give kube-system', () => {
    const rule = { to: to(labelled({ role: 'system' })), ports: UDP };
    const system = {
      apiVersion: 'v1',
      kind: 'Namespace',
      metadata: { name: 'kube-system', labels: { role: 'system' } },
    };
    expect([check(rule), check(rule, system)]).toEqual([[BLOCKED], []]);
  });

  test('counts only if policyTypes names Egress', () => {
    const idle = networkPolicy('idle', { policyTypes: ['Ingress'], egress: [{ ports: UDP }] });
    expect([messages(idle), messages(idle, deny())]).toEqual([[], [BLOCKED]]);
  });
});

describe('policies add up', () => {
  const [web, api] = [labelled({ app: 'web' }), labelled({ app: 'api' })];
  const either = expression('app', 'In', ['web', 'api']);

  test.each(
    Object.entries({
      'one for all Pods': [deny(web), allow()],
      'a wider selector': [deny(labelled({ app: 'web', tier: 'front' })), allow(either)],
      'a selector for any value': [deny(either), allow(expression('app', 'Exists'))],
      'one for each value': [deny(either), allow(web), allow(api)],
      'a selector that excludes others': [deny(web), allow(expression('app', 'NotIn', ['api']))],
      'one for each Pod in the files': [deny(), allow(web), app('web')],
      'another label of the same Pod': [deny(web), allow(labelled({ tier: 'front' })), app('web')],
      'the default namespace, spelt out': [deny(), allow({}, { namespace: 'default' })],
      'none, for a Pod on the host network': [deny(), app('web', { hostNetwork: true })],
    }),
  )('%s is enough', (_, objects) => expect(messages(...objects)).toEqual([]));

  test.each(
    Object.entries({
      'another namespace': [deny(), allow({}, { namespace: 'shop' })],
      'a narrower selector': [deny(), allow(web)],
      'one of two values': [deny(either), allow(web)],
      'one of any value': [deny(expression('app', 'Exists')), allow(either)],
      'a selector that excludes these Pods': [deny(web), allow(expression('app', 'DoesNotExist'))],
    }),
  )('%s is not', (_, objects) => expect(messages(...objects)).toEqual([BLOCKED]));

  test('the warning names a Pod that is left out', () => {
    expect(messages(deny(), allow(web), app('web'), app('api'))).toEqual([expect.stringContaining('the Pod "api"')]);
  });

  test('a Pod with its own name servers needs only the port', () => {
    const policy = networkPolicy('out', { egress: [{ to: block('8.8.8.8/32'), ports: UDP }] });
    const own = app('web', { dnsPolicy: 'None', dnsConfig: { nameservers: ['8.8.8.8'] } });
    expect([messages(policy, own), messages(deny(), own)]).toEqual([[], [expect.stringContaining('"web"')]]);
  });

  test('among thousands', () => {
    const objects = Array.from({ length: 3000 }, (_, at) => {
      const selector = labelled({ tier: 'front', app: `a${at}` });
      return [deny(selector), app(`a${at}`), ...(at === 7 ? [] : [allow(selector)])];
    });
    const text = objects.flat().map((object) => JSON.stringify(object));
    expect(checkText(text.join('\n'))).toMatchObject([{ message: expect.stringContaining('"a7"') }]);
  });
});

test.each([
  ['  policyTypes: [Ingress, Egress]', 6, 'spec.policyTypes[1]', 'no egress rule'],
  ['  egress:\n  - ports: [{port: 443}]', 6, 'spec.egress', 'no egress rule'],
  ['  egress:\n  - ports:\n    - port: 443\n    - port: 53', 9, 'spec.egress[0].ports[1]', 'DNS needs UDP'],
])('the warning points at the cause, and its hint mends it: %j', (spec, line, field, message) => {
  const text = `apiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {name: out}\nspec:\n  podSelector: {}\n${spec}`;
  const findings = checkText(text);
  expect(findings).toMatchObject([{ severity: 'warning', line, field, message: expect.stringContaining(message) }]);
  const mended = load(text);
  mended.spec.egress = [...(mended.spec.egress ?? []), load(findings[0].hint.replace(/^[^{]*/, ''))];
  expect(checkObjects(mended)).toEqual([]);
});

test('the index finds exactly the selectors that match', () => {
  const [key, value] = [fc.constantFrom('a', 'b', 'c'), fc.constantFrom('', 'x', 'y')];
  const operator = fc.constantFrom('In', 'NotIn', 'Exists', 'DoesNotExist');
  const requirements = fc.array(fc.record({ key, operator, values: fc.array(value, { maxLength: 3 }) }), {
    maxLength: 3,
  });
  fc.assert(
    fc.property(fc.array(fc.record({ requirements })), fc.dictionary(key, value), (items, labels) => {
      const found = [...new SelectorIndex(items).matching(labels)];
      expect(found.toSorted((a, b) => items.indexOf(a) - items.indexOf(b))).toEqual(
        items.filter((item) => matchesLabels(item.requirements, labels)),
      );
    }),
    { seed: 1 },
  );
});
