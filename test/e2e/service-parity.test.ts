// The same Services go to the local API and to a real kube-apiserver, with each choice of IP families.
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { familyOf } from '../../src/base/ip.ts';
import { PATCH_TYPES } from '../../src/kube/types/meta.ts';
import { send, startApi } from '../support/api.ts';
import { has } from '../support/prerequisites.ts';
import { eventually } from './support/host.ts';
import { startKubeApiserver } from './support/kube-apiserver.ts';

const SERVICES = '/api/v1/namespaces/default/services';
const RANGES = {
  IPv4: { pods: '10.173.0.0/16', services: '10.174.0.0/16' },
  IPv6: { pods: 'fd00:173::/64', services: 'fd00:174::/112' },
};
// Neither server draws from the first ten addresses, so these are free.
const [V4, V6] = ['10.174.0.5', 'fd00:174::5'];
const ADDRESSES = [V4, V6, V4, V6, '10.174.0.6', 'fd00:174::6', 'FD00:174:0::05', '10.9.0.1', 'fd00:9::1', 'None', 'x'];

const maybe = (arbitrary, freq = 2) => fc.option(arbitrary, { nil: undefined, freq });
const FIELDS = {
  type: fc.constantFrom('ClusterIP', 'ClusterIP', 'ClusterIP', 'NodePort', 'ExternalName'),
  selector: maybe(fc.constant({ app: 'a' }), 3),
  ipFamilyPolicy: maybe(fc.constantFrom('SingleStack', 'PreferDualStack', 'RequireDualStack'), 3),
  ipFamilies: maybe(fc.shuffledSubarray(['IPv4', 'IPv6'], { minLength: 1 })),
};
const addresses = fc.oneof(
  { weight: 5, arbitrary: fc.constant({}) },
  { weight: 2, arbitrary: fc.constant({ clusterIP: 'None' }) },
  fc.record({ clusterIP: fc.constantFrom(...ADDRESSES) }),
  fc.shuffledSubarray([V4, V6], { minLength: 1 }).map((clusterIPs) => ({ clusterIP: clusterIPs[0], clusterIPs })),
  fc.shuffledSubarray(ADDRESSES, { maxLength: 2 }).map((clusterIPs) => ({ clusterIP: clusterIPs[0], clusterIPs })),
);
const spec = fc.tuple(fc.record(FIELDS), addresses).map(([fields, more]) => ({ ...fields, ...more }));

/** Each returns a request, given the spec that the server has stored. */
const update = fc.oneof(
  spec.map((sent) => labelled('replace', sent, () => ['PUT', service(sent)])),
  spec.map((sent) =>
    labelled('replace but for clusterIP', sent, ({ clusterIP }) => ['PUT', service({ ...sent, clusterIP })]),
  ),
  fc
    .record(FIELDS, { requiredKeys: [] })
    .map((sent) => labelled('edit', sent, (stored) => ['PUT', service({ ...stored, ...sent })])),
  FIELDS.ipFamilyPolicy.map((ipFamilyPolicy) =>
    labelled('patch', { ipFamilyPolicy }, () => ['PATCH', { spec: { ipFamilyPolicy } }]),
  ),
  fc.tuple(FIELDS.ipFamilyPolicy, maybe(fc.constantFrom(V4, V6))).map(([ipFamilyPolicy, second]) =>
    labelled('set the second address', { ipFamilyPolicy, second }, ({ clusterIP }) => {
      return ['PATCH', { spec: { ipFamilyPolicy, clusterIPs: [clusterIP, second].filter(Boolean) } }];
    }),
  ),
);

function labelled(verb, sent, request) {
  return Object.assign(request, { [fc.toStringMethod]: () => `${verb} ${JSON.stringify(sent)}` });
}

function service({ type, ...rest }) {
  const externalName = type === 'ExternalName' ? 'db.test' : undefined;
  return { metadata: { name: 'a' }, spec: { ...rest, type, externalName, ports: [{ port: 80 }] } };
}

/** Of an address that the server chose, only the family counts. */
function outcome({ code, body }) {
  if (code >= 300) return { code };
  const { clusterIP, clusterIPs, ipFamilies, ipFamilyPolicy } = body.spec;
  const shown = (address) => (!address || ADDRESSES.includes(address) ? address : familyOf(address));
  return { code, clusterIP: shown(clusterIP), clusterIPs: clusterIPs?.map(shown), ipFamilies, ipFamilyPolicy };
}

const faultyFields = ({ body }) => body.details?.causes?.map(({ field }) => field) ?? [];

describe.runIf(has('Kubernetes')).for(['IPv4', 'IPv4,IPv6', 'IPv6,IPv4', 'IPv6'])('with %s', (families) => {
  const rangeOf = (role) => families.replace(/\w+/g, (family) => RANGES[family][role]);
  let servers;
  const ask = ({ client }, method, body) => {
    const path = method === 'POST' ? SERVICES : `${SERVICES}/a`;
    return send(client.transport, { method, path, body, type: method === 'PATCH' ? PATCH_TYPES.merge : undefined });
  };
  /** The servers stop at different points when a Service has several faults, so only Kubernetes' first one is compared. */
  const askBoth = async (request) => {
    const [ours, theirs] = await Promise.all(servers.map((server, index) => ask(server, ...request(index))));
    const answers = `${ours.text}\n${theirs.text}`;
    expect(outcome(ours), answers).toEqual(outcome(theirs));
    if (theirs.code === 422) expect(faultyFields(ours), answers).toContain(faultyFields(theirs)[0]);
    return ours.code < 300 ? [ours.body.spec, theirs.body.spec] : undefined;
  };
  const isComparable = (old, sent) => {
    // kube-apiserver may panic, or leak an address, before it refuses to make a Service headless.
    if (sent.clusterIP === 'None' && old.clusterIP && old.clusterIP !== 'None') return false;
    // It also lets a Service that becomes an ExternalName take an address that nothing allocates.
    if (sent.type === 'ExternalName' && sent.clusterIP && sent.clusterIP !== old.clusterIP) return false;
    // lxpod lets a Service give up a family that the host lacks, whatever its policy.
    return families.includes(',') || old.ipFamilies?.length !== 2 || sent.ipFamilies?.length !== 1;
  };
  const remove = () => Promise.all(servers.map((server) => ask(server, 'DELETE')));

  beforeAll(async () => {
    vi.stubEnv('LXPOD_POD_RANGE', rangeOf('pods')).stubEnv('LXPOD_SERVICE_RANGE', rangeOf('services'));
    servers = await Promise.all([startApi(), startKubeApiserver({ serviceRange: rangeOf('services') })]);
    await eventually(async () => expect((await ask(servers[1], 'POST', service({}))).code).toBe(201));
    await remove();
  });
  afterAll(async () => {
    await Promise.all(servers.map((server) => server.close()));
    vi.unstubAllEnvs();
  });

  test('the edges of the ranges, and other spellings, count alike', async () => {
    const edges = ['10.174.0.0', '10.174.255.255', '10.174.255.254', 'fd00:174::', 'fd00:174::ffff'];
    const spellings = { '010.174.0.05': V4, '::ffff:10.174.0.5': V4, 'FD00:174:0::05': V6 };
    for (const clusterIP of [...edges, ...Object.keys(spellings), `${V6}%eth0`]) {
      await remove();
      const stored = await askBoth(() => ['POST', service({ clusterIP })]);
      if (!stored || !spellings[clusterIP]) continue;
      // Only lxpod is asked, because kube-apiserver sometimes gives such an address out a second time.
      const second = { ...service({ clusterIP: spellings[clusterIP] }), metadata: { name: 'b' } };
      expect((await ask(servers[0], 'POST', second)).text).toContain('provided IP is already allocated');
    }
  });

  test('Services get the same families and addresses, or the same refusal', async () => {
    const property = fc.asyncProperty(spec, fc.array(update, { maxLength: 5 }), async (first, updates) => {
      await remove();
      let stored = await askBoth(() => ['POST', service(first)]);
      for (const request of stored ? updates : []) {
        if (!isComparable(stored[0], request(stored[0])[1].spec)) continue;
        stored = (await askBoth((index) => request(stored[index]))) ?? stored;
      }
    });
    await fc.assert(property, { seed: 1, numRuns: Number(process.env.FUZZ_ROUNDS ?? 60) });
  });
});
