// Two clusters side by side, each with a client that writes all the time: one fails, and the other is changed.
// REDIS_ALL=1 adds the steps that take longest, and under kubelet the second cluster.
import { execSync } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { LEASES } from '../../src/addons/redis/api/names.ts';
import { LEASE_NAME } from '../../src/addons/redis/leader-election.ts';
import { Informer } from '../../src/client/cache/informer.ts';
import { scratchDirectory } from '../e2e/support/host.ts';
import { has } from '../support/prerequisites.ts';
import { roundsOf, strike } from './chaos.ts';
import { call, Cluster, connect, DEATHS, killPrimary, soon, Writer } from './cluster.ts';
import { openSite, processesIn, signal, UNDER_KUBELET } from './site.ts';

const ALL = Boolean(process.env.REDIS_ALL);
const step = test.sequential;
/** These cases don't depend on kubelet. */
const machineStep = test.sequential.runIf(ALL || !UNDER_KUBELET);
const longStep = test.sequential.runIf(ALL);
const base64 = (text) => Buffer.from(text).toString('base64');
const uidsOf = async (cluster) => (await cluster.pods()).map(({ metadata }) => metadata.uid);

let site, frail;
beforeAll(async () => void (site = has('Valkey') && (await openSite())));
afterAll(() => site && site.close());

/** Waits until the cluster runs, with none of these Pods. */
async function replaced(cluster, uids) {
  await soon(async () => !(await uidsOf(cluster)).some((uid) => uids.includes(uid)));
  await soon(
    async () =>
      (await cluster.pods()).filter(({ status }) =>
        status.conditions?.some((each) => each.type === 'Ready' && each.status === 'True'),
      ).length >= 3,
  );
  return cluster.running();
}

async function upgradeWithKill(cluster, writer, versionTag) {
  await cluster.running();
  const uids = await uidsOf(cluster);
  const [watching, stoppedAsPrimary] = [new AbortController(), new Set()];
  const onChange = ({ after }) => after?.metadata.deletionTimestamp && stoppedAsPrimary.add(after.metadata.name);
  const primaries = await Informer.open(cluster.api.pods, {
    labelSelector: 'redis.io/role-master',
    signal: watching.signal,
  });
  primaries.subscribe(onChange);

  await cluster.change({ redisEnterpriseImageSpec: { versionTag } });
  await cluster.status(({ state }) => state === 'Upgrade');
  await soon(async () => (await uidsOf(cluster)).some((uid) => !uids.includes(uid)));
  await site.killOperator(cluster.name);
  await replaced(cluster, uids).finally(() => watching.abort());

  expect((await cluster.pods()).map(({ spec }) => spec.containers[0].image)).toEqual(
    uids.map(() => `valkey/valkey:${versionTag}`),
  );
  expect([...stoppedAsPrimary]).toEqual([]);
  expect(await writer.lost()).toEqual([]);
}

describe.runIf(has('Valkey')).concurrent('a cluster that fails', () => {
  let cluster, writer;
  beforeAll(async () => {
    await Promise.all([site.addNamespace('frail'), site.addVolumes(4)]);
    cluster = frail = new Cluster(site, 'frail');
    await cluster.create({ nodes: 3 });
    writer = new Writer(cluster);
  });
  afterAll(() => writer?.stop());
  const replicasOf = async (primary) =>
    (await cluster.pods()).map(({ metadata }) => metadata.name).filter((name) => name !== primary);

  step('runs from `nodes: 3` alone, and says so', async () => {
    expect(await cluster.running()).toMatchObject({
      specStatus: 'Valid',
      persistenceStatus: { status: 'Provisioned', succeeded: '3/3' },
    });
    expect(await site.command('get', 'rec', '-n', 'frail')).toMatch(
      /^NAME +NODES +VERSION +STATE +SPEC STATUS +LICENSE STATE +SHARDS LIMIT +LICENSE EXPIRATION DATE +AGE\nfrail +3 +9\.[\d.]+ +\w+ +Valid +\w+\n?$/,
    );
    await writer.progress();
    // A busy machine can cause a failover at any time, so each check looks the primary up again.
    const primary = async () => (await cluster.status()).primary;
    await soon(async () => expect(await cluster.behindService()).toEqual([await primary()]));
    await soon(() => expect(call({ host: cluster.address }, 'GET', 'key')).rejects.toThrow('NOAUTH'));

    const sentinel = { host: (await cluster.api.services.get('frail')).spec.clusterIP, port: 8001 };
    await soon(async () => {
      const named = await call(sentinel, 'SENTINEL', 'GET-MASTER-ADDR-BY-NAME', 'frail');
      expect(named).toEqual([`${await primary()}.frail-nodes.frail.svc.cluster.local`, '6379']);
    });
    await soon(() => expect(call(sentinel, 'SENTINEL', 'FAILOVER', 'frail')).rejects.toThrow('NOPERM'));
  });

  step("refuses a change of role from Sentinel's user", async () => {
    const password = atob((await cluster.api.secrets.get('frail-internal')).data.password);
    const asSentinel = { host: await cluster.addressOf('frail-1'), username: 'lxpod-internal', password };
    for (const command of ['REPLICAOF', 'SLAVEOF'])
      await soon(() => expect(call(asSentinel, command, 'NO', 'ONE')).rejects.toThrow('NOPERM'));
  });

  const usual = UNDER_KUBELET ? 'its Pod is deleted by force' : 'its server is killed';
  const deaths = ALL ? Object.keys(DEATHS) : [usual];
  step.each(deaths)('replaces a primary when %s, and loses no confirmed write', async (death) => {
    await killPrimary(cluster, writer, death);
    expect(await writer.lost()).toEqual([]);
  });

  step('fences a primary that is cut off, and takes it back as a replica', async () => {
    const { primary } = await cluster.running();
    const reconnect = cluster.cutOff(primary);
    await soon(async () => (await cluster.behindService()).some((pod) => pod !== primary));
    const inside = `exec -n frail ${primary} -c redis-enterprise-node -- env REDISCLI_AUTH=${cluster.access.password}`;
    const write = () => site.command(...`${inside} valkey-cli SET key stale`.split(' '));
    await soon(async () => expect(await write()).toContain('NOREPLICAS'));
    expect((await cluster.status()).state).not.toBe('Running');

    const seen = [];
    reconnect();
    await soon(async () => {
      seen.push(...(await cluster.behindService()));
      return (await cluster.askPod(primary, 'INFO', 'replication')).includes('master_link_status:up');
    });
    expect(seen).not.toContain(primary);
    expect(await writer.lost()).toEqual([]);
  });

  /** Confirms writes while one replica is paused. */
  async function confirmWithoutOne() {
    const { primary } = await cluster.running();
    const [confirming, stale] = await replicasOf(primary);
    const sleeping = processesIn(stale);
    signal(sleeping, 'SIGSTOP');
    const client = await connect({ host: cluster.address, ...cluster.access, commandTimeout: 30_000 });
    // More than the paused replica's socket buffer holds.
    const value = `${stale} ${performance.now()}`.padEnd(8e6, 'x');
    await client.set('large', value);
    expect(await client.wait(1, 20_000)).toBe(1);
    client.disconnect();
    const survives = async () => {
      expect(await writer.lost()).toEqual([]);
      expect((await soon(() => cluster.ask('GET', 'large'))) === value).toBe(true);
      await soon(() => cluster.ask('DEL', 'large'));
    };
    return { primary, confirming, wake: () => signal(sleeping, 'SIGCONT'), survives };
  }

  machineStep('passes over a stale replica when the two nodes that confirmed a write restart', async () => {
    const { primary, confirming, wake, survives } = await confirmWithoutOne();
    for (const pod of [primary, confirming]) DEATHS['its server is killed'](pod);
    wake();
    await survives();
  });

  longStep('does so too when the primary has lost its disk', async () => {
    const { primary, confirming, wake, survives } = await confirmWithoutOne();
    signal([primary, confirming].flatMap(processesIn));
    wake();
    await cluster.loseDisk(primary);
    await survives();
  });

  // While another holder has the Lease, the operator writes no stamps, so only the files tell the replicas apart.
  test.sequential.runIf(ALL && !UNDER_KUBELET).each([
    ['as they were written', false],
    ['after a rewrite', true],
  ])('compares the files of replicas that have the same stamp, %s', async (_, isRewritten) => {
    const { primary } = await cluster.running();
    const [stale, confirming] = await replicasOf(primary);
    const leases = site.client.resource(LEASES, 'frail');
    await leases.create({
      metadata: { name: LEASE_NAME },
      spec: { holderIdentity: 'other', leaseDurationSeconds: 600 },
    });
    await soon(async () => !(await cluster.askPod(primary, 'CLIENT', 'LIST')).includes('lxpod-internal-operator'));
    await writer.progress();
    const reconnect = cluster.cutOff(stale);
    const before = writer.confirmed.length;
    if (isRewritten) await cluster.askPod(confirming, 'BGREWRITEAOF');
    await soon(() => writer.confirmed.length > before + 200);
    const stamp = await cluster.askPod(confirming, 'FCALL_RO', 'lxpod_stamp', 0);
    signal([primary, confirming].flatMap(processesIn));
    await cluster.loseDisk(primary);
    reconnect();
    expect(await soon(() => cluster.askPod(stale, 'FCALL_RO', 'lxpod_stamp', 0))).toBe(stamp);

    await leases.delete(LEASE_NAME);
    expect(await writer.lost()).toEqual([]);
  });

  longStep('waits for the primary if the replica that confirmed had not saved its copy', async () => {
    const { primary } = await cluster.running();
    const [forgetful, stale] = await replicasOf(primary);
    const ask = (...command) => soon(() => cluster.askPod(forgetful, ...command));
    // This is how Valkey 9.0 saves a full sync, slowed down. A replica with its own replication ID needs a full sync.
    await ask('CONFIG', 'SET', 'aof-use-rdb-preamble', 'no', 'rdb-key-save-delay', 120_000_000);
    await ask('REPLICAOF', 'NO', 'ONE');
    await soon(async () => /aof_rewrite_in_progress:1[^]*link_status:up/.test(await ask('INFO')));
    const reconnectStale = cluster.cutOff(stale);
    await writer.progress();
    const reconnectPrimary = cluster.cutOff(primary);
    DEATHS['its server is killed'](forgetful);
    reconnectStale();

    const message = `waiting for ${primary}, as the other nodes may lack confirmed writes`;
    await cluster.status((status) => status.message === message);
    reconnectPrimary();
    expect(await writer.lost()).toEqual([]);
  });

  longStep('replaces a primary whose memory is full, and whose stamp was flushed', async () => {
    const { primary } = await cluster.running();
    const replicas = await replicasOf(primary);
    const limit = (bytes) =>
      Promise.all(replicas.map((pod) => cluster.askPod(pod, 'CONFIG', 'SET', 'maxmemory', bytes)));
    await limit(1);
    await cluster.ask('FUNCTION', 'FLUSH');
    await cluster.api.pods.delete(primary);
    await cluster.status((status) => status.state === 'Running' && replicas.includes(status.primary));
    await expect(cluster.ask('SET', 'more', 1)).rejects.toThrow('OOM');
    await limit('1gb');
    expect(await writer.lost()).toEqual([]);
  });

  machineStep('loses no confirmed write in a seeded sequence of faults', async () => {
    for (const faults of roundsOf(1, 1)) await strike(cluster, faults);
    expect(await writer.lost()).toEqual([]);
  });

  machineStep('is not ready while it loads', async () => {
    const { primary } = await cluster.running();
    const [replica] = await replicasOf(primary);
    const isReady = async () =>
      (await cluster.api.pods.get(replica)).status.conditions.find(({ type }) => type === 'Ready').status === 'True';
    const fill = "for i = 1, 2000 do redis.call('SET', 'filler' .. i, string.rep('x', 100) .. i) end";
    await soon(() => cluster.ask('EVAL', `${fill} return 1`, 0));
    // A replica with its own replication ID needs a full sync, and these settings slow its loading down.
    const set = (...setting) => soon(() => cluster.askPod(replica, 'CONFIG', 'SET', ...setting));
    await set('key-load-delay', 20_000, 'loading-process-events-interval-bytes', 1024);
    await soon(() => cluster.askPod(replica, 'REPLICAOF', 'NO', 'ONE'));
    await soon(
      async () => (await cluster.askPod(replica, 'INFO', 'persistence')).includes('\nloading:1') && !(await isReady()),
    );
    await set('key-load-delay', 0);
    await soon(isReady);
  });

  step('keeps its data when all Pods are killed at once', async () => {
    await cluster.running();
    const before = await cluster.pods();
    signal(before.flatMap(({ metadata }) => processesIn(metadata.name)));
    await Promise.all(before.map(({ metadata }) => cluster.api.pods.delete(metadata.name, { gracePeriodSeconds: 0 })));
    await replaced(
      cluster,
      before.map(({ metadata }) => metadata.uid),
    );

    const addresses = (pods) => pods.map(({ status }) => status.podIP);
    expect(addresses(await cluster.pods()).filter((address) => addresses(before).includes(address))).toEqual([]);
    expect(await writer.lost()).toEqual([]);
  });

  longStep('never prefers a primary that comes back empty', async () => {
    const [uids, { primary }] = [await uidsOf(cluster), await cluster.running()];
    await cluster.api.claims.delete(`redis-enterprise-storage-${primary}`);
    await Promise.all((await cluster.pods()).map(({ metadata }) => cluster.api.pods.delete(metadata.name)));
    await replaced(cluster, uids);
    expect(await writer.lost()).toEqual([]);
  });

  longStep('recovers when it is asked to, and clears the field', async () => {
    const uids = await uidsOf(cluster);
    await cluster.change({ clusterRecovery: true });
    await cluster.status(({ state }) => state.startsWith('Recover'));
    await replaced(cluster, uids);
    expect((await cluster.api.clusters.get('frail')).spec).not.toHaveProperty('clusterRecovery');
    expect(await writer.lost()).toEqual([]);
  });

  longStep('leaves its claims when it is deleted, and finds its data there', async () => {
    await cluster.api.clusters.delete('frail');
    await soon(async () => (await cluster.pods()).length === 0);
    await soon(
      async () =>
        (await cluster.api.secrets.list()).items.length + (await cluster.api.services.list()).items.length === 0,
    );
    expect((await cluster.api.claims.list()).items).toHaveLength(3);
    await cluster.create({ nodes: 3 });
    expect(await writer.lost()).toEqual([]);
  });
});

function certificate() {
  const directory = scratchDirectory();
  const request = (name, more = '') => {
    const key = `-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ${name}.key`;
    execSync(`openssl req -x509 ${key} -subj /CN=${name} -out ${name}.crt ${more}`, {
      cwd: directory,
      stdio: 'ignore',
    });
  };
  request('authority');
  request('db', '-CA authority.crt -CAkey authority.key -addext subjectAltName=DNS:db.example.test');
  const [cert, key, ca] = ['db.crt', 'db.key', 'authority.crt'].map((name) =>
    readFileSync(`${directory}/${name}`, 'utf8'),
  );
  return { cert, ca, data: { certificate: base64(cert), key: base64(key), 'ca.crt': base64(ca) } };
}

describe
  .runIf(has('Valkey') && (ALL || !UNDER_KUBELET))
  .concurrent('a cluster that changes, under the shipped operator', () => {
    const [first, second] = [certificate(), certificate()];
    let cluster, writer;
    beforeAll(async () => {
      await Promise.all([site.addNamespace('fickle', { ownOperator: true }), site.addVolumes(5)]);
      cluster = new Cluster(site, 'fickle');
      await cluster.api.secrets.create({ metadata: { name: 'front' }, data: first.data });
      cluster.access = { tls: { ca: [first.ca, second.ca], servername: 'db.example.test' } };
      await cluster.create({
        username: 'o"dd\'\\name',
        certificates: { proxyCertificateSecretName: 'front' },
        dataInternodeEncryption: true,
        encryptPkeys: true,
        securityContext: { readOnlyRootFilesystemPolicy: { enabled: true } },
        persistentSpec: { volumeSize: '1Gi' },
        uiServiceType: 'NodePort',
      });
      writer = new Writer(cluster);
    });
    afterAll(() => writer?.stop());

    step('is the work of that operator alone', async () => {
      const objects = [await cluster.api.secrets.get('fickle-internal'), ...(await cluster.api.services.list()).items];
      const managers = objects.flatMap(({ metadata }) => metadata.managedFields.map(({ manager }) => manager));
      expect([...new Set(managers)]).toEqual(['lxpod-redis-operator']);
    });

    step('speaks only TLS, and names the field that it ignores', async () => {
      await writer.progress();
      await expect(call({ ...cluster.access, host: cluster.address, tls: undefined }, 'PING')).rejects.toThrow();
      expect(await soon(() => cluster.ask('CONFIG', 'GET', 'tls-replication'))).toEqual(['tls-replication', 'yes']);
      expect(atob((await cluster.api.secrets.get('fickle-internal-tls')).data['own.key'])).toContain(
        'ENCRYPTED PRIVATE KEY',
      );
      expect((await cluster.status()).ignoredFields).toEqual([
        { field: 'spec.uiServiceType', reason: 'there is no web interface' },
      ]);
    });

    step('takes a new user and password to every server and Sentinel, with no restart', async () => {
      const [uids, old] = [await uidsOf(cluster), cluster.access];
      const fresh = { ...old, username: 'ops', password: 'two words\n"quoted" \\ $(id)' };
      await cluster.api.secrets.patch('fickle', {
        data: { username: base64(fresh.username), password: base64(fresh.password) },
      });
      cluster.access = fresh;
      for (const { status } of await cluster.pods()) {
        for (const port of [6379, 8001]) {
          const ask = (access) =>
            call({ host: status.podIP, port, tls: access.tls }, 'AUTH', access.username, access.password);
          await soon(() => ask(fresh));
          await soon(() => expect(ask(old)).rejects.toThrow('WRONGPASS'));
        }
      }
      expect(await uidsOf(cluster)).toEqual(uids);
      expect(await writer.lost()).toEqual([]);
    });

    step("changes to another authority's certificate, with no restart", async () => {
      const uids = await uidsOf(cluster);
      await cluster.api.secrets.patch('front', { data: second.data });
      await cluster.status(
        ({ certificatesStatus: { generation, updateStatus } }) => generation === 2 && updateStatus === 'Completed',
      );
      for (const { status } of await cluster.pods()) {
        for (const port of [6379, 8001]) {
          const client = await soon(() => connect({ host: status.podIP, port, tls: cluster.access.tls }));
          expect(client.stream.getPeerX509Certificate().fingerprint256).toBe(
            new X509Certificate(second.cert).fingerprint256,
          );
          client.disconnect();
        }
      }
      expect(await uidsOf(cluster)).toEqual(uids);
    });

    step('shows an invalid change, and runs on', async () => {
      const uids = await uidsOf(cluster);
      await cluster.change({ persistentSpec: { volumeSize: '2Gi' }, podAnnotations: { changed: 'too' } });
      const status = await cluster.status(({ specStatus, state }) => specStatus === 'Invalid' && state === 'Running');
      expect(status.message).toBe('spec.persistentSpec.volumeSize: can grow only with enablePersistentVolumeResize');
      await writer.progress();
      expect(await uidsOf(cluster)).toEqual(uids);

      await cluster.change({ persistentSpec: { enablePersistentVolumeResize: true }, podAnnotations: null });
      const storageIs = (expected) =>
        cluster.status(
          ({ specStatus, persistenceStatus }) => specStatus === 'Valid' && persistenceStatus.status === expected,
        );
      if (UNDER_KUBELET) {
        await storageIs('ResizeFailed');
        await site.command('patch', 'storageclass', 'standard', '-p', '{"allowVolumeExpansion":true}');
      }
      await storageIs('Provisioned');
      const sizes = (await cluster.api.claims.list()).items.map(({ spec }) => spec.resources.requests.storage);
      expect(sizes).toEqual(uids.map(() => '2Gi'));
    });

    step('upgrades the primary last, although the operator is killed on the way', () =>
      upgradeWithKill(cluster, writer, '9.0'),
    );

    longStep('grows to five nodes, and shrinks from under its primary', async () => {
      await cluster.change({ nodes: 5 });
      await cluster.running();
      await soon(async () =>
        expect(await cluster.ask('CONFIG', 'GET', 'min-replicas-to-write')).toEqual(['min-replicas-to-write', '2']),
      );
      await cluster.ask('FAILOVER', 'TO', 'fickle-4.fickle-nodes.fickle.svc.cluster.local', 6379);
      await cluster.status(({ state, primary }) => state === 'Running' && primary === 'fickle-4');

      await cluster.change({ nodes: 3 });
      await cluster.running();
      await soon(async () => (await cluster.pods()).length === 3);
      await killPrimary(cluster, writer, 'its server is killed');
      expect(await writer.lost()).toEqual([]);
    });

    longStep('keeps serving through an upgrade to an image that does not exist', async () => {
      await cluster.change({ redisEnterpriseImageSpec: { versionTag: 'missing' } });
      expect((await cluster.status(({ state }) => state === 'InvalidUpgrade')).message).toMatch(
        /cannot start: .*ImagePull/,
      );
      await writer.progress();
      await cluster.change({ redisEnterpriseImageSpec: { versionTag: '9.0' } });
      await cluster.running();
    });

    longStep('turns off the encryption between nodes', async () => {
      const uids = await uidsOf(cluster);
      await cluster.change({ dataInternodeEncryption: false });
      await replaced(cluster, uids);
      expect(await writer.lost()).toEqual([]);
    });
  });

// On one machine this kills the daemon, so it waits for the rest.
test.runIf(has('Valkey') && ALL)('an upgrade goes on after the daemon or the operator is killed', async () => {
  const writer = new Writer(frail);
  await upgradeWithKill(frail, writer, '9.0').finally(() => writer.stop());
});
