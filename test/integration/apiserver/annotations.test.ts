import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { createObjects, resolveTypes } from '../../../src/addons/backup/objects/create.ts';
import { validateConfig } from '../../../src/addons/terraform/model/validate.ts';
import { validate } from '../../../src/cmd/library.ts';
import { DEPLOYMENTS } from '../../../src/kube/types/apps.ts';
import { PODS } from '../../../src/kube/types/core.ts';
import { pod, startApi } from '../../support/api.ts';
import { command } from '../../support/command.ts';
import { changed, checkObjects, fixture } from '../../support/manifests.ts';
import { newCall, web } from '../../support/terraform-provider.ts';
import { soon, startCluster, withImage, workload } from '../../support/workloads.ts';
import { criServer, POD } from '../../unit/node/cri/fixture.ts';

const KEEP = { 'lxpod.io/keep-root': 'true' };
const SLIP = { 'lxpod.io/keeproot': 'true' };
const MEANT = 'did you mean "lxpod.io/keep-root"?';
const annotated = (annotations) => pod('web', {}, { annotations });
const errors = (object) =>
  checkObjects(object)
    .filter(({ severity }) => severity === 'error')
    .map(({ field, message }) => `${field}: ${message}`);

async function started(start) {
  const api = await start();
  onTestFinished(() => api.close());
  return api;
}

describe('check', () => {
  test.each([
    ['lxpod.io/keep_root', 'lxpod.io/keep-root'],
    ['lxpod.io/keepRoot', 'lxpod.io/keep-root'],
    ['lxpod.io/profile', 'lxpod.io/profiles'],
    ['lxpod.oi/keep-root', 'lxpod.io/keep-root'],
    ['lxpod/keep-root', 'lxpod.io/keep-root'],
    ['lxpod.dev/nestng', 'lxpod.io/nesting'],
    ['lxdpod.io/nesting', 'lxpod.io/nesting'],
    ['LXPOD.io/nesting', 'lxpod.io/nesting'],
    ['io.lxpod/nesting', 'lxpod.io/nesting'],
    ['lxpod.io.keep-root', 'lxpod.io/keep-root'],
  ])('reports %s as a typo of %s', (typed, meant) => {
    expect(errors(annotated({ [typed]: 'true' }))).toEqual([expect.stringContaining(`did you mean "${meant}"?`)]);
  });

  test('reports an unshifted mount that no container has', () => {
    const spec = {
      containers: [{ name: 'main', image: 'busybox', volumeMounts: [{ name: 'share', mountPath: '/srv/share' }] }],
      volumes: [{ name: 'share', emptyDir: {} }],
    };
    const listing = (paths) => errors({ ...annotated({ 'lxpod.io/unshifted-mounts': paths }), spec });
    expect(listing(' /srv/share/,')).toEqual([]);
    expect(listing('/srv/share,/srv/shar')).toEqual([expect.stringMatching(/"\/srv\/shar".*no container has/)]);
  });

  test('finds the right key after any one typo', () => {
    const typos = fc.tuple(
      fc.constantFrom('lxpod.io/keep-root', 'lxpod.io/nesting', 'lxpod.io/profiles'),
      fc.nat(),
      fc.constantFrom(...'abcdeopstx'),
      fc.constantFrom('drop', 'add', 'change', 'swap'),
    );
    const finds = ([key, place, letter, typo]) => {
      const at = place % key.length;
      const middle = { drop: '', add: letter + key[at], change: letter, swap: (key[at + 1] ?? '') + key[at] }[typo];
      const typed = key.slice(0, at) + middle + key.slice(at + (typo === 'swap' ? 2 : 1));
      fc.pre(typed !== key);
      expect(errors(annotated({ [typed]: 'true' })).join(), typed).toContain(`did you mean "${key}"?`);
    };
    fc.assert(fc.property(typos, finds), { seed: 1, numRuns: 400 });
  });

  test('lists the settings if none is near', () => {
    expect(errors(annotated({ 'lxpod.io/colour': 'red' }))[0]).toContain('a Pod can have "lxpod.io/interfaces", ');
  });

  test.each([
    ['True', 'true'],
    ['ture', 'true'],
    ['yes', 'true'],
    ['off', 'false'],
    ['flase', 'false'],
  ])('reports the value %s as a typo of %s', (typed, meant) => {
    expect(errors(annotated({ 'lxpod.io/nesting': typed }))).toEqual([
      `metadata.annotations[lxpod.io/nesting]: Invalid value: "${typed}": must be "true" or "false"; did you mean "${meant}"?`,
    ]);
  });

  test("leaves others' keys alone, and those that lxpod writes", () => {
    const keys = ['lxd.io/profiles', 'lxpod.example.com/nesting', 'redis.lxpod.io/tls', 'profiles', 'lxpod.io/run'];
    expect(errors(annotated({ ...KEEP, ...Object.fromEntries(keys.map((key) => [key, 'x'])) }))).toEqual([]);
  });

  test.each([
    ['Deployment', 'spec.template.metadata'],
    ['CronJob', 'spec.jobTemplate.spec.template.metadata'],
    ['CronJob', 'spec.jobTemplate.metadata'],
    ['StatefulSet', 'spec.volumeClaimTemplates.0.metadata'],
    ['Namespace', 'metadata'],
  ])('looks in a %s at %s', (kind, path) => {
    expect(errors(fixture(kind, { [`${path}.annotations`]: SLIP }))).toEqual([expect.stringContaining(MEANT)]);
  });

  test("refuses a setting that doesn't reach the Pod", () => {
    const set = changed(workload('StatefulSet', 'db'), { 'metadata.annotations': KEEP });
    expect(errors(set)).toEqual([expect.stringContaining('no effect here; put it in spec.template.metadata.annot')]);
    expect(errors(changed(set, { 'spec.template.metadata.annotations': KEEP }))).toEqual([]);
    expect(errors(pod('web', {}, { labels: KEEP }))).toEqual([expect.stringContaining('put it in metadata.annot')]);
  });

  test("is not part of Kubernetes' own validation", () => {
    expect(validate(annotated(SLIP))).toEqual([]);
  });
});

test('the API, apply and run refuse a typo', async () => {
  const api = await started(startApi);
  await expect(api.pods.create(annotated(SLIP))).rejects.toMatchObject({ status: { code: 422 } });
  for (const line of ['apply -f -', 'run -']) {
    const { status, stderr } = await command(api, line, { input: annotated(SLIP) });
    expect(status).toBe(1);
    expect(stderr).toMatch(/^<stdin>:\d+:\d+: error: .*did you mean "lxpod.io\/keep-root"/);
  }
  await api.pods.create(annotated(KEEP));
  await expect(api.pods.patch('web', { metadata: { annotations: SLIP } })).rejects.toThrow(MEANT);
});

test('Terraform refuses a typo at its attribute', () => {
  expect(validateConfig(web({ metadata: { annotations: SLIP } }))).toMatchObject([
    { severity: 'error', path: ['metadata', 0, 'annotations'], detail: expect.stringContaining(MEANT) },
  ]);
});

test('under kubelet, a typo keeps a new Pod from starting, but not one that has run', async () => {
  const { cri, runtime } = await criServer();
  await expect(cri.runPodSandbox({ config: { ...POD, annotations: SLIP } })).rejects.toThrow(MEANT);
  await cri.runPodSandbox({ config: { metadata: { ...POD.metadata, attempt: 1 }, annotations: SLIP } });
  expect(runtime.listSandboxes()).toHaveLength(1);
});

describe('an object that was stored with a typo', () => {
  const old = changed(workload('Deployment', 'web', { replicas: 1 }), {
    'metadata.annotations': { 'lxpod.io/nesting': 'yes' },
    'spec.template.metadata.annotations': SLIP,
  });

  test('gets its Pods, and can be scaled, rolled out and deleted, but takes no further typo', async () => {
    const { client, pods } = await started(startCluster);
    const deployments = client.resource(DEPLOYMENTS, 'default');
    await deployments.create(old, { fieldValidation: 'Ignore' });
    await deployments.patch('web', { spec: { replicas: 2 } }, { subresource: 'scale' });
    await deployments.patch('web', withImage('app:2'));
    const running = async () =>
      (await pods.list()).items.map(({ spec, status }) => [spec.containers[0].image, status.phase]);
    await soon(async () => expect(await running()).toEqual(Array.from({ length: 2 }, () => ['app:2', 'Running'])));
    const another = { metadata: { annotations: { 'lxpod.io/nesting': 'on' } } };
    await expect(deployments.patch('web', another)).rejects.toThrow('did you mean "true"?');
    await deployments.delete('web', { propagationPolicy: 'Foreground' });
    await soon(async () => expect([(await deployments.list()).items, await running()]).toEqual([[], []]));
  });

  test('is restored from a backup as it was', async () => {
    const { client, pods } = await started(startApi);
    const saved = pod('web', {}, { namespace: 'default', uid: 'u', annotations: SLIP });
    const { signal } = newCall();
    await createObjects({ client, signal, warn: expect.unreachable }, resolveTypes([saved], [PODS]), new Map());
    expect((await pods.get('web')).metadata.annotations).toEqual(SLIP);
  });
});
