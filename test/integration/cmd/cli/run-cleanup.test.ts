// What `lxpod run` deletes when it ends, against the real API and controllers.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Client } from '../../../../src/client/client.ts';
import { Manager } from '../../../../src/client/controller/manager.ts';
import { RestMapper } from '../../../../src/client/rest-mapper.ts';
import { Cleanup, creationRank } from '../../../../src/cmd/commands/run/api-cleanup.ts';
import { CONFIG_MAPS, PODS, PVCS } from '../../../../src/kube/types/core.ts';
import { configMap, namesOf, namespace, networkPolicy, pod } from '../../../support/api.ts';
import { command } from '../../../support/command.ts';
import { soon, startCluster, template, workload } from '../../../support/workloads.ts';

const SLOW = { timeout: 120_000 };
const CLAIM_SPEC = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Mi' } } };
const claim = (name) => ({ apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name }, spec: CLAIM_SPEC });
const database = (more) =>
  workload('StatefulSet', 'db', { volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: CLAIM_SPEC }], ...more });

let cluster, control;
beforeAll(async () => {
  cluster = await startCluster({ isBare: false });
  // Stands in for the storage controller, which lets deleted claims go.
  control = new Manager(cluster.client, () => {});
  (await control.informer(PVCS)).subscribe(({ after: { metadata } = {} }) => {
    if (!metadata?.deletionTimestamp) return;
    const claims = cluster.client.resource(PVCS, metadata.namespace);
    claims.patch(metadata.name, { metadata: { finalizers: null } }).catch(() => {});
  });
}, 120_000);
afterAll(async () => {
  await control.close();
  await cluster.close();
});

/** A run of its own in the namespace `home`. */
function scene(home) {
  const id = `run-${home}`;
  const create = async (client, object) => {
    const type = await new RestMapper(cluster.client).forKind(object.apiVersion, object.kind);
    return client.resource(type, home).create(object);
  };
  const lxpod = async (line, input) => {
    const result = await command(cluster, `${line} -n ${home}`, { input });
    expect(result, line).toMatchObject({ status: 0 });
    return result.stdout;
  };
  return {
    lxpod,
    /** Creates objects as the run does, and returns the last. */
    run: async (...objects) => {
      let last;
      for (const object of objects) {
        const metadata = { ...object.metadata, annotations: { 'lxpod.io/run': id } };
        last = await create(cluster.client, { ...object, metadata });
      }
      return last;
    },
    createAs: async (name, object) => {
      const client = new Client(cluster.client.transport, { name });
      return create(client, object).finally(() => client.close());
    },
    untilPods: (count) =>
      soon(async () => expect((await cluster.client.resource(PODS, home).list()).items).toHaveLength(count)),
    end: () =>
      new Cleanup(cluster.client, id, { hasSnapshot: async () => false, waitForPodRemoval: async () => {} }).run(),
    left: async (kinds) => (await lxpod(`get ${kinds} -o name`)).split('\n').filter(Boolean),
    exists: async () => namesOf(await cluster.namespaces.list()).includes(home),
  };
}

test('everything that the run created is deleted, even after it was scaled or labelled', SLOW, async () => {
  const { run, lxpod, untilPods, end, exists } = scene('whole');
  await run(namespace('whole'), configMap('settings'), database(), workload('Deployment', 'web'));
  await lxpod('scale statefulset/db --replicas=2');
  await lxpod('label configmap/settings seen=yes');
  await untilPods(3);
  expect(await end()).toEqual([]);
  expect(await exists()).toBe(false);
});

test("a Namespace stays if it holds another client's objects, or a copy of the run's", SLOW, async () => {
  const { run, createAs, untilPods, end, left } = scene('shared');
  const original = await run(namespace('shared'), database(), configMap('settings'));
  await createAs('curl', claim('orders'));
  await createAs('kubectl-create', configMap('copy', undefined, { annotations: original.metadata.annotations }));
  await untilPods(1);
  expect(await end()).toContainEqual(expect.stringMatching(/^namespace\/shared stays, as \S+ would go with it$/));
  expect(await left('pods,pvc,configmaps,statefulsets')).toEqual([
    'persistentvolumeclaim/orders',
    'configmap/copy',
    'configmap/kube-root-ca.crt',
  ]);
});

test.for(['apply', 'apply --server-side'])("`%s` of the run's own file adopts all of it", SLOW, async (verb) => {
  const home = `own-${verb.length}`;
  const { run, lxpod, untilPods, end, left, exists } = scene(home);
  const account = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'idle' } };
  const policy = { persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete' } };
  const file = [namespace(home), account, database(policy), workload('Deployment', 'web')];
  await run(...file);
  await untilPods(2);
  const all = () => left('pods,pvc,serviceaccounts,statefulsets,deployments,replicasets,controllerrevisions');
  const before = await all();
  await lxpod(`${verb} -f -`, file);
  await end();
  expect([await exists(), await all()]).toEqual([true, before]);
});

test('an adopted workload keeps what it needs, and its claims outlast it', SLOW, async () => {
  const { run, lxpod, untilPods, end, left } = scene('partly');
  const volumes = [
    { name: 'a', configMap: { name: 'needed' } },
    { name: 'b', persistentVolumeClaim: { claimName: 'mounted' } },
  ];
  const web = workload('Deployment', 'web', { template: template('web', { volumes }) });
  await run(
    namespace('partly'),
    configMap('needed'),
    configMap('spare'),
    claim('mounted'),
    claim('spare'),
    web,
    database(),
  );
  await untilPods(2);
  await lxpod('apply -f -', [web, database()]);
  await lxpod('delete statefulset/db --cascade=foreground');
  expect(await end()).toContain('deployment.apps/web stays, as it has been adopted');
  expect(await left('pvc,configmaps')).toEqual([
    'persistentvolumeclaim/data-db-0',
    'persistentvolumeclaim/mounted',
    'configmap/kube-root-ca.crt',
    'configmap/needed',
  ]);
});

test("deleting an owner spares another client's dependent, and a claim that existed before", SLOW, async () => {
  const { run, createAs, lxpod, untilPods, end, left } = scene('owners');
  await createAs('kubectl-create', namespace('owners'));
  await createAs('lxpod-controller', claim('data-db-0'));
  const retention = { persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete' } };
  const { kind, apiVersion, metadata } = await run(
    database({ replicas: 2, ...retention }),
    workload('Deployment', 'web'),
  );
  const ownerReferences = [{ apiVersion, kind, name: 'web', uid: metadata.uid, controller: true }];
  await lxpod('apply -f -', configMap('theirs', undefined, { ownerReferences }));
  await createAs('operator', configMap('derived', undefined, { ownerReferences }));
  await untilPods(3);
  await soon(async () => expect(await lxpod('get pvc data-db-0 -o json')).toContain('ownerReferences'));
  await end();
  expect(await left('pods,pvc,configmaps,statefulsets,deployments,replicasets,controllerrevisions')).toEqual([
    'persistentvolumeclaim/data-db-0',
    'configmap/kube-root-ca.crt',
    'configmap/theirs',
  ]);
});

test('a CRD stays if another client has an object of it, and so does what Helm has taken over', SLOW, async () => {
  const { run, createAs, end, left } = scene('default');
  const versions = [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }];
  const definition = (kind, plural) => ({
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.example.com` },
    spec: { group: 'example.com', scope: 'Namespaced', names: { kind, plural }, versions },
  });
  const custom = (kind, name) => ({ apiVersion: 'example.com/v1', kind, metadata: { name } });
  await run(definition('Note', 'notes'), definition('Memo', 'memos'), custom('Note', 'mine'), custom('Memo', 'mine'));
  await run(pod('released'));
  await createAs('curl', custom('Note', 'theirs'));
  const annotations = { 'meta.helm.sh/release-namespace': 'default' };
  await cluster.pods.patch('released', { metadata: { annotations } }, { fieldManager: 'helm' });
  await end();
  expect(await left('crds,notes,pods')).toEqual([
    'customresourcedefinition.apiextensions.k8s.io/notes.example.com',
    'note.example.com/theirs',
    'pod/released',
  ]);
});

test('an object that is created while its Namespace is deleted is either refused or kept', SLOW, async () => {
  const outcomes = new Set();
  for (let turns = 0; turns < 12; turns++) {
    const home = `race-${turns}`;
    const { run, exists } = scene(home);
    await run(namespace(home));
    const maps = cluster.client.resource(CONFIG_MAPS, home);
    const create = () => maps.create(configMap('late')).then(Boolean, () => false);
    // The creation starts just before the deletion, or a few turns of the event loop after it.
    const creations = [];
    const client = new Client(cluster.client.transport);
    const send = client.json.bind(client);
    client.json = async (request) => {
      if (request.method !== 'DELETE' || creations.length > 0) return send(request);
      const creation = (async () => {
        for (let turn = 0; turn < turns; turn++) await new Promise(setImmediate);
        return create();
      })();
      creations.push(creation);
      if (turns === 0) await creation;
      return send(request);
    };
    await new Cleanup(client, `run-${home}`, { hasSnapshot: async () => false, waitForPodRemoval: async () => {} })
      .run()
      .finally(() => client.close());
    const [isCreated] = await Promise.all(creations);
    expect([await exists(), namesOf(await maps.list()).includes('late')], home).toEqual([isCreated, isCreated]);
    outcomes.add(isCreated);
  }
  expect(outcomes).toContain(true);
});

test("a NetworkPolicy stays with the run's adopted Pods, and with no others", SLOW, async () => {
  const { run, lxpod, createAs, untilPods, end, left } = scene('fenced');
  const guarding = (app) => networkPolicy(app, { podSelector: { matchLabels: { app } } });
  const web = workload('Deployment', 'web');
  await run(namespace('fenced'), ...['web', 'cache', 'theirs'].map(guarding), web, workload('Deployment', 'cache'));
  await createAs('curl', pod('theirs', undefined, { labels: { app: 'theirs' } }));
  await untilPods(3);
  await lxpod('apply -f -', web);
  expect(await end()).toContain('networkpolicy.networking.k8s.io/web stays, as deployment.apps/web needs it');
  expect(await left('networkpolicies')).toEqual(['networkpolicy.networking.k8s.io/web']);
});

test('a NetworkPolicy is created before, and deleted after, whatever may have Pods', () => {
  const redis = { apiVersion: 'app.redislabs.com/v1', kind: 'RedisEnterpriseCluster' };
  const objects = [pod('web'), redis, networkPolicy('deny'), namespace('shop')];
  expect(objects.toSorted((a, b) => creationRank(a) - creationRank(b))).toEqual(objects.toReversed());
});
