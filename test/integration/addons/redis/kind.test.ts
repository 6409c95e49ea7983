import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { CLUSTERS } from '../../../../src/addons/redis/api/names.ts';
import { findNoEffectFields } from '../../../../src/addons/redis/api/no-effect-fields.ts';
import { TABLE_MEDIA_TYPE } from '../../../../src/kube/types/meta.ts';
import { startApi } from '../../../support/api.ts';
import { command } from '../../../support/command.ts';
import { check, rec } from '../../../support/redis.ts';

const found = (object, wanted) =>
  check(object).diagnostics.flatMap(({ severity, field }) => (severity === wanted ? [field] : []));
const search = { base: 'dc=test', filter: '(a=b)', scope: 'BaseObject' };
const ldap = (more) => ({
  ldap: { protocol: 'LDAP', servers: [], authenticationQuery: {}, authorizationQuery: {}, ...more },
});
const route = { method: 'ingress', apiFqdnUrl: 'api.test', dbFqdnSuffix: '.test' };

test.each([
  ['nodes', { nodes: 4 }],
  ['nodes', { nodes: 1 }],
  ['nodes', { nodes: -3 }],
  ['nodes', { nodes: 2 ** 31 - 1 }],
  ['licenseSecretName', { license: 'a', licenseSecretName: 'b' }],
  [
    'ingressOrRouteSpec',
    { ingressOrRouteSpec: route, activeActive: { method: 'ingress', apiIngressUrl: 'a', dbIngressSuffix: 'b' } },
  ],
  ['ldap.authenticationQuery', ldap({ authenticationQuery: { template: 'a', query: search } })],
  ['ldap.authorizationQuery', ldap({ authorizationQuery: { attribute: 'a', query: search } })],
  ['bootstrapperImageSpec.versionTag', { bootstrapperImageSpec: { digestHash: 'sha256:0' } }],
  ['redisEnterpriseImageSpec.imagePullPolicy', { redisEnterpriseImageSpec: { imagePullPolicy: 'always' } }],
  ['ocspConfiguration.queryFrequency', { ocspConfiguration: { queryFrequency: 59 } }],
  ['ocspConfiguration.recoveryFrequency', { ocspConfiguration: { recoveryFrequency: 86_401 } }],
  ['ocspConfiguration.recoveryMaxTries', { ocspConfiguration: { recoveryMaxTries: 0 } }],
  ['ocspConfiguration.responseTimeout', { ocspConfiguration: { responseTimeout: 61 } }],
  ['servicesRiggerSpec.databaseServiceType', { servicesRiggerSpec: { databaseServiceType: 'headless,node_port' } }],
  ['podSecurityPolicyName', { podSecurityPolicyName: 'open' }],
  ['username', { username: 'lxpod-internal' }],
  ['containerTimezone', { containerTimezone: { propagateHost: {}, timezoneName: 'UTC' } }],
  ['clusterRecovery', { clusterRecovery: true, persistentSpec: { enabled: false } }],
  ['extraEnvVars[0].valueFrom', { extraEnvVars: [{ name: 'A', value: 'a', valueFrom: {} }] }],
  ['persistentSpec.volumeSize', { persistentSpec: { volumeSize: '5GB' } }],
  ['sideContainersSpec[0].ports[0].containerPort', { sideContainersSpec: [{ name: 'a', ports: [{}] }] }],
  [
    'redisEnterpriseAdditionalPodSpecAttributes.containers',
    { redisEnterpriseAdditionalPodSpecAttributes: { containers: [] } },
  ],
])('refuses %s in %j', (field, spec) => expect(found(rec(spec), 'error')).toEqual([`spec.${field}`]));

test.each(['1st', 'a.b', 'x'.repeat(53)])('refuses the name %s, which its objects could not have', (name) => {
  expect(found(rec({}, { name }), 'error')).toEqual(['metadata.name']);
});

test.each([
  undefined,
  { license: '', licenseSecretName: 'b', podSecurityPolicyName: '' },
  { nodes: 7, servicesRiggerSpec: { databaseServiceType: 'cluster_ip, load_balancer' } },
  { clusterRecovery: false, persistentSpec: { enabled: false } },
])('accepts %j', (spec) => expect(found(rec(spec), 'error')).toEqual([]));

test.each([
  [{ backup: { s3: { url: 'a' } }, resp3Default: false, uiAnnotations: {}, license: '' }, ['backup', 'resp3Default']],
  [
    { certificates: { proxyCertificateSecretName: 'a', cmCertificateSecretName: 'b' } },
    ['certificates.cmCertificateSecretName'],
  ],
  [{ ingressOrRouteSpec: route }, ['ingressOrRouteSpec.apiFqdnUrl', 'ingressOrRouteSpec.dbFqdnSuffix']],
  [
    { servicesRiggerSpec: { serviceNaming: 'bdb_name', podAnnotations: { a: 'b' } } },
    ['servicesRiggerSpec.podAnnotations'],
  ],
  [
    { clusterCredentialSecretType: 'vault', clusterCredentialSecretName: 'a/b' },
    ['clusterCredentialSecretType', 'clusterCredentialSecretName'],
  ],
  [
    { redisEnterpriseImageSpec: { versionTag: '7.8.4-95', imagePullPolicy: 'Always' } },
    ['redisEnterpriseImageSpec.versionTag'],
  ],
  [
    { persistentSpec: { enabled: false, volumeSize: '1Gi' }, encryptPkeys: true },
    ['persistentSpec.volumeSize', 'encryptPkeys'],
  ],
  [{ username: 'two words', extraLabels: { app: 'a', team: 'b' } }, ['username', 'extraLabels.app']],
  [{ extraEnvVars: [{ name: 'A' }, { name: 'POD_NAME' }] }, ['extraEnvVars[1]']],
  [
    {
      priorityClassName: 'a',
      redisEnterpriseAdditionalPodSpecAttributes: { priorityClassName: 'b', hostname: 'c', dnsPolicy: 'Default' },
    },
    [
      'redisEnterpriseAdditionalPodSpecAttributes.hostname',
      'redisEnterpriseAdditionalPodSpecAttributes.priorityClassName',
    ],
  ],
])('warns of what has no effect in %j', (spec, fields) => {
  expect(found(rec(spec), 'warning').sort()).toEqual(fields.map((field) => `spec.${field}`).sort());
});

test('on one machine, also warns of fields that have an effect only in a cluster', () => {
  const spec = { priorityClassName: 'high', redisEnterpriseAdditionalPodSpecAttributes: { schedulerName: 'other' } };
  expect(findNoEffectFields(spec)).toEqual([]);
  expect(findNoEffectFields(spec, { oneMachine: true }).map(({ field }) => field.name)).toEqual([
    'spec.redisEnterpriseAdditionalPodSpecAttributes.schedulerName',
  ]);
});

describe('the local API and the commands', () => {
  let api;
  beforeAll(async () => void (api = await startApi()));
  afterAll(() => api.close());

  test('serve the kind with no CRD, and with it', async () => {
    const clusters = api.client.resource(CLUSTERS, 'default');
    await clusters.create(rec({ uiServiceType: 'NodePort' }));
    expect(api.warnings).toEqual(['spec.uiServiceType: has no effect: there is no web interface']);
    await expect(clusters.patch('cache', { spec: { nodes: 2 } })).rejects.toThrow('must be odd and at least 3');

    const { stdout } = await command(api, 'redis crd -o json');
    // `kubectl apply` keeps it in an annotation.
    expect(JSON.stringify(JSON.parse(stdout)).length).toBeLessThan(200_000);
    expect(
      await api.send('POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', { body: stdout }),
    ).toMatchObject({ code: 201 });
    const { rows } = await api.client.json({ path: clusters.path(), accept: TABLE_MEDIA_TYPE });
    expect(rows[0].cells.slice(0, 7)).toEqual(['cache', 3, null, null, null, null, null]);
    const older = await api.client
      .resource({ ...CLUSTERS, apiVersion: 'app.redislabs.com/v1alpha1' }, 'default')
      .get('cache');
    expect(older).toMatchObject({ apiVersion: 'app.redislabs.com/v1alpha1', spec: { nodes: 3 } });
  });

  test('render prints objects, or only the errors', async () => {
    const mounting = rec({ redisEnterpriseVolumeMounts: [{ name: 'absent', mountPath: '/a' }] });
    const [good, bad, checked, other] = await Promise.all([
      command(api, 'redis render --one-machine -n data -o json -', { input: rec() }),
      command(api, 'redis render -', { input: mounting }),
      command(api, 'check -', { input: mounting }),
      command(api, 'redis render -', { input: { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'a' } } }),
    ]);
    expect(
      JSON.parse(good.stdout).items.map(({ kind, metadata }) => `${kind} ${metadata.namespace}/${metadata.name}`),
    ).toEqual([
      'ServiceAccount data/cache',
      'Secret data/cache',
      'ConfigMap data/cache-script',
      ...['', '-nodes', '-db', '-db-headless'].map((suffix) => `Service data/cache${suffix}`),
      'PodDisruptionBudget data/cache',
      'StatefulSet data/cache',
    ]);
    expect(bad).toMatchObject({
      status: 1,
      stdout: '',
      stderr: expect.stringMatching(/error: spec: its StatefulSet cache would be refused: .*Not found: "absent"/),
    });
    expect(checked).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(/warning: spec: its StatefulSet cache would be refused/),
    });
    expect(other).toMatchObject({ status: 1, stderr: 'lxpod: there is no RedisEnterpriseCluster in -\n' });
  });
});
