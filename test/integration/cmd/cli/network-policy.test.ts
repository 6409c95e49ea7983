// How the commands show NetworkPolicies, and in which order they write them.
import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import { StatusError } from '../../../../src/client/status-error.ts';
import { PODS } from '../../../../src/kube/types/core.ts';
import { NETWORK_POLICIES } from '../../../../src/kube/types/networking.ts';
import { describeIsolation } from '../../../../src/cmd/commands/describe/isolation.ts';
import { namesOf, namespace, networkPolicy, pod } from '../../../support/api.ts';
import { command } from '../../../support/command.ts';
import { soon, startCluster, workload } from '../../../support/workloads.ts';

let api, policies;
beforeEach(async () => {
  api = await startCluster();
  policies = api.client.resource(NETWORK_POLICIES, 'default');
});
afterEach(() => api.close());

const lxpod = (line, input) => command(api, line, { input });
const labelled = (matchLabels) => ({ matchLabels });
const serving = (name, ports, metadata) =>
  pod(name, { containers: [{ name: 'main', image: 'a', ports }] }, { labels: { app: name }, ...metadata });
const DENY = networkPolicy('deny', { policyTypes: ['Ingress', 'Egress'] });
const DNS = networkPolicy('dns', { policyTypes: ['Egress'], egress: [{ ports: [{ protocol: 'UDP', port: 53 }] }] });
const DB = networkPolicy('db', {
  podSelector: { matchExpressions: [{ key: 'app', operator: 'In', values: ['db'] }] },
  ingress: [
    {
      from: [
        { podSelector: labelled({ app: 'web' }) },
        { namespaceSelector: labelled({ team: 'ops' }) },
        { namespaceSelector: {}, podSelector: labelled({ app: 'backup' }) },
      ],
      ports: [{ port: 'sql' }],
    },
    { ports: [{ port: 'metrics' }, { protocol: 'UDP', port: 8000, endPort: 8100 }] },
  ],
  egress: [
    { to: [{ ipBlock: { cidr: '0.0.0.0/0', except: ['10.0.0.0/8', '192.168.0.0/16'] } }] },
    {
      to: [{ namespaceSelector: labelled({ 'kubernetes.io/metadata.name': 'kube-public' }) }],
      ports: [{ port: 'http' }, { port: 'sql' }, { protocol: 'SCTP' }],
    },
  ],
});

describe('describe pod', () => {
  const isolationOf = async (name) =>
    /^Network Policies:.*(?=^Events)/ms.exec((await lxpod(`describe pod ${name}`)).stdout)?.[0];

  test('lists what each isolating policy admits, and says whether DNS gets out', async () => {
    const web = serving('web', [{ name: 'http', containerPort: 8080 }], { namespace: 'kube-public' });
    await lxpod('apply -f -', [serving('db', [{ name: 'sql', containerPort: 5432 }]), web, DB, DENY]);
    expect(await isolationOf('db')).toBe(`Network Policies:
  Ingress is isolated: only the node, and what these policies admit, can connect to this Pod
    db admits:
      from Pods with app=web in the namespace default, on 5432/TCP ("sql")
      from all Pods in namespaces with team=ops, on 5432/TCP ("sql")
      from Pods with app=backup in any namespace, on 5432/TCP ("sql")
      from anywhere, on no port (this Pod has no TCP port "metrics"), 8000-8100/UDP
    deny admits nothing
  Egress is isolated: this Pod can connect only to what these policies admit
    db admits:
      to 0.0.0.0/0 except 10.0.0.0/8 and 192.168.0.0/16, on any port
      to all Pods in the namespace kube-public, on 8080/TCP ("http"), no port (no such Pod has a TCP port "sql"), any SCTP port
    deny admits nothing
  DNS is blocked, so this Pod can't resolve names. Add this rule to a policy's spec.egress:
    {to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}, podSelector: {matchLabels: {k8s-app: kube-dns}}}], ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]}
`);
    await policies.create(DNS);
    expect(await isolationOf('db')).not.toContain('DNS is blocked');
  });

  test('is quiet where no policy exists, and says so where none applies', async () => {
    await lxpod('apply -f -', [pod('web'), pod('agent', { hostNetwork: true }, { labels: { app: 'db' } })]);
    expect(await isolationOf('web')).toBeUndefined();
    await policies.create(DB);
    expect(await isolationOf('web')).toMatch(
      /^Network Policies:\n {2}Ingress is not isolated.*\n {2}Egress is not isolated.*\n$/,
    );
    expect(await isolationOf('agent')).toMatch(
      /^Network Policies: +none applies, because this Pod uses the host's network\n$/,
    );
  });

  test('is quiet if the user may not list the policies', async () => {
    const list = () => Promise.reject(new StatusError({ code: 403, reason: 'Forbidden' }));
    expect(await describeIsolation({ resource: () => ({ list }) }, pod('web'))).toEqual([]);
  });
});

test("get and describe have kubectl's layout", async () => {
  const { metadata } = await policies.create(DNS);
  await policies.create(DB);
  expect((await lxpod('get netpol')).stdout).toMatch(
    /^NAME +POD-SELECTOR +AGE\ndb +app in \(db\) +\d+s\ndns +<none> +\d+s\n$/,
  );
  expect((await lxpod('describe netpol dns')).stdout).toBe(`Name:         dns
Namespace:    default
Created on:   ${metadata.creationTimestamp.slice(0, 10)} ${metadata.creationTimestamp.slice(11, 19)} +0000 UTC
Labels:       <none>
Annotations:  <none>
Spec:
  PodSelector:     <none> (Allowing the specific traffic to all pods in this namespace)
  Not affecting ingress traffic
  Allowing egress traffic:
    To Port: 53/UDP
    To: <any> (traffic not restricted by destination)
  Policy Types: Egress
`);
  expect((await lxpod('describe netpol db')).stdout).toContain(`
    From:
      NamespaceSelector: <none>
      PodSelector: app=backup
    ----------
    To Port: metrics/TCP
    To Port Range: 8000-8100/UDP
    From: <any> (traffic not restricted by source)
  Allowing egress traffic:
    To Port: <any> (traffic allowed to all ports)
    To:
      IPBlock:
        CIDR: 0.0.0.0/0
        Except: 10.0.0.0/8, 192.168.0.0/16
`);
});

describe('apply', () => {
  test("warns of a policy that shuts out this host's DNS, unless a stored one admits it", async () => {
    const to = [{ ipBlock: { cidr: '10.96.0.10/32' } }];
    const foreign = { ...DNS, spec: { ...DNS.spec, egress: [{ ...DNS.spec.egress[0], to }] } };
    const warning = expect.stringMatching(
      /^<stdin>:\d+:\d+: warning: spec\.\S+: no egress rule admits DNS.*hint: Add/s,
    );
    expect(await lxpod('apply -f -', DENY)).toMatchObject({ status: 0, stderr: warning });
    await policies.create(DNS);
    expect(await lxpod('apply -f -', DENY)).toMatchObject({ status: 0, stderr: '' });
    expect(await lxpod('apply -f -', foreign)).toMatchObject({ status: 0, stderr: warning });
  });

  test('creates no Pod if its policy passes the dry run, and is then denied', async () => {
    const validate = ({ object, dryRun }) => {
      if (object?.kind === 'NetworkPolicy' && !dryRun) throw new StatusError({ code: 403, message: 'not today' });
    };
    await api.restartControllers(() => api.restart({ admission: [{ validate }] }));
    const stderr = expect.stringMatching(/not today.*the NetworkPolicy dns was refused/s);
    expect(await lxpod('apply -f -', [pod('web'), DNS])).toMatchObject({ status: 1, stdout: '', stderr });
    expect(namesOf(await api.pods.list())).toEqual([]);
  });

  test('writes Namespaces and policies before Pods and workloads', async () => {
    const { stdout } = await lxpod('apply -f -', [pod('one'), workload('Deployment', 'web'), DNS, namespace('shop')]);
    expect(stdout.match(/^\w+/gm)).toEqual(['namespace', 'networkpolicy', 'pod', 'deployment']);
  });
});

describe('a policy outlasts the Pods that it guards', () => {
  const inShop = (object) => ({ ...object, metadata: { ...object.metadata, namespace: 'shop' } });
  const files = [DENY, workload('Deployment', 'web')].map(inShop);
  const left = async () => namesOf(await api.client.resource(NETWORK_POLICIES, 'shop').list());
  let pods, name;

  // A finalizer stands in for a long grace period.
  beforeEach(async () => {
    await lxpod('apply -f -', [namespace('shop'), ...files]);
    pods = api.client.resource(PODS, 'shop');
    await soon(async () => expect(([name] = namesOf(await pods.list()))).toHaveLength(1));
    await pods.patch(name, { metadata: { finalizers: ['a.example/slow'] } });
  });

  test.for([
    ['delete -f -', files],
    ['delete -f - --no-wait', files],
    ['delete -f - --cascade=background', [namespace('shop'), ...files]],
    ['delete namespace shop', ''],
  ])('through `%s`', async ([line, input]) => {
    const deleting = lxpod(line, input);
    await soon(async () => expect((await pods.get(name)).metadata.deletionGracePeriodSeconds).toBe(0));
    expect(await left()).toEqual(['deny']);
    await pods.patch(name, { metadata: { finalizers: null } });
    expect(await deleting).toMatchObject({ status: 0, stderr: '' });
    expect(await left()).toEqual([]);
  });

  test('and stays if they do', async () => {
    const { status, stderr } = await lxpod('delete -f - --timeout=100ms', files);
    expect([status, await left()]).toEqual([1, ['deny']]);
    expect(stderr).toContain('networkpolicy.networking.k8s.io/deny stays, as deployment.apps/web has not gone');
  });
});

test('a policy that would hold up the firewall is refused, and long lists of numbers are not', async () => {
  const times = (length, make) => Array.from({ length }, (_, index) => make(index + 1));
  const create = (name, spec) => policies.create(networkPolicy(name, spec));
  await expect(create('names', { ingress: [{ ports: times(1001, (n) => ({ port: `p${n}` })) }] })).rejects.toThrow(
    'at most 1000 named ports in one NetworkPolicy, and this has 1001',
  );
  await expect(create('rules', { ingress: times(5000, () => ({})), egress: [{}] })).rejects.toThrow(
    'at most 5000 rules in one NetworkPolicy, and this has 5001',
  );
  await create('numbers', { ingress: [{ ports: times(10_000, (port) => ({ port })) }] });
  expect(await namesOf(await policies.list())).toEqual(['numbers']);
});
