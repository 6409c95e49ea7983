import { mkdtempSync, rmSync } from 'node:fs';
import { statfs } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { LxpodError } from '../../../../src/base/errors.ts';
import { ImageGcManager } from '../../../../src/node/kubelet/image-gc.ts';
import { ensureImage, sharedPull } from '../../../../src/node/kubelet/worker/image-manager.ts';
import { base64, lookupOf, podOf } from './pods.ts';

vi.mock('node:fs/promises', async (original) => ({ ...(await original()), statfs: vi.fn() }));

describe('a pull', () => {
  const loginOf = (username) => ({
    type: 'kubernetes.io/dockerconfigjson',
    data: { '.dockerconfigjson': base64(JSON.stringify({ auths: { 'r.test': { username } } })) },
  });

  /** Sets up a registry that only accepts the user `admits`. `logins` lists the users that have tried. */
  function setUp({ present, admits, imagePullSecrets, name = 'r.test/app:1' }) {
    const seen = { logins: [], events: [] };
    const images = {
      find: async () => present && { id: 'old' },
      async pull(_, { credentials }) {
        seen.logins.push(credentials?.username);
        if (credentials?.username !== admits) throw new LxpodError('invalid', 'refused');
        return { id: 'new' };
      },
    };
    const context = {
      pod: podOf({ imagePullSecrets }),
      host: { runtime: { images } },
      observer: {},
      objects: lookupOf({ secrets: { a: loginOf('ann'), b: loginOf('bob') } }),
      failedPulls: new Map(),
      recordEvent: (_, reason) => seen.events.push(reason),
    };
    const ensure = (policy) =>
      ensureImage(context, { name, policy, signal: new AbortController().signal }).then(
        ({ id }) => id,
        ({ reason }) => reason,
      );
    return { ...seen, ensure };
  }

  test.each([
    ['Always', true, 'new'],
    ['IfNotPresent', true, 'old'],
    ['IfNotPresent', false, 'new'],
    ['Never', true, 'old'],
    ['Never', false, 'ErrImageNeverPull'],
  ])('under %s, with the image present: %s', async (policy, present, result) => {
    expect(await setUp({ present: present || undefined }).ensure(policy)).toBe(result);
  });

  test('tries each secret, and says which are missing', async () => {
    const { ensure, logins, events } = setUp({
      admits: 'bob',
      imagePullSecrets: ['a', 'absent', 'b'].map((name) => ({ name })),
    });
    expect(await ensure('Always')).toBe('new');
    expect([logins, events]).toEqual([
      ['ann', 'bob'],
      ['Pulling', 'FailedToRetrieveImagePullSecret', 'Pulled'],
    ]);
  });

  test('that failed backs off before it contacts the registry again', async () => {
    const { ensure, logins } = setUp({ admits: 'nobody' });
    expect([await ensure('Always'), await ensure('Always'), logins.length]).toEqual([
      'ErrImagePull',
      'ImagePullBackOff',
      1,
    ]);
  });

  test('of a malformed name reports InvalidImageName', async () => {
    expect(await setUp({ admits: 'nobody', name: 'Not An Image' }).ensure('Always')).toBe('InvalidImageName');
  });
});

test('concurrent pulls of one image share a pull, which continues until every caller has aborted', async () => {
  const signals = [];
  const pull = (_, { signal }) =>
    new Promise((_, reject) => signals.push(signal) && signal.addEventListener('abort', () => reject(signal.reason)));
  const images = { pull };
  const controllers = [new AbortController(), new AbortController(), new AbortController()];
  const logins = [undefined, undefined, { username: 'ann' }];
  const results = controllers.map(({ signal }, index) =>
    sharedPull(images, 'app', { signal, credentials: logins[index] }),
  );
  for (const [index, aborted] of [
    [false, false],
    [true, false],
    [true, true],
  ].entries()) {
    controllers[index].abort();
    await expect(results[index]).rejects.toThrow('aborted');
    expect(signals.map((signal) => signal.aborted)).toEqual(aborted);
  }
});

describe('image garbage collection', () => {
  const LATER = Date.now() + 3_600_000;
  afterEach(() => vi.useRealTimers());

  /** Each image takes a tenth of the disk. The daemon has pulled them in this order, and restarted. */
  async function setUp(ids, { base, own = ids }) {
    const state = mkdtempSync(`${tmpdir()}/images-`);
    onTestFinished(() => rmSync(state, { recursive: true }));
    const stored = new Map(ids.map((id) => [id, { id, tags: [id] }]));
    const images = {
      find: async (id) => stored.get(id),
      remove: async (id) => stored.delete(id),
      isLeased: async ({ id }) => id === 'leased',
    };
    statfs.mockImplementation(async () => ({ blocks: 1, bavail: 1 - base - stored.size / 10 }));
    const open = () => ImageGcManager.open(images, { state });
    const first = await open();
    for (const id of ids) await first.recordPull(stored.get(id), own.includes(id));
    return { stored, collector: await open() };
  }

  test('begins at 85% and stops below 80%, with the least recently used', async () => {
    const { stored, collector } = await setUp(['a', 'b', 'c'], { base: 0.54 });
    vi.setSystemTime(LATER);
    await collector.garbageCollect([{ imageId: 'a' }], []);
    expect(stored.size).toBe(3);
    stored.set('other', {});
    vi.setSystemTime(2 * LATER);
    await collector.garbageCollect([], []);
    expect([...stored.keys()]).toEqual(['a', 'other']);
  });

  test('keeps images that are new, in use, needed or not its own, however full the disk is', async () => {
    const own = ['running', 'wanted', 'leased', 'renamed', 'spare'];
    const { stored, collector } = await setUp([...own, 'imported'], { base: 1, own });
    await collector.garbageCollect([], []);
    expect(stored.size).toBe(6);
    stored.set('renamed', { id: 'renamed', tags: ['renamed', 'mine'] });
    vi.setSystemTime(LATER);
    await collector.garbageCollect([{ imageId: 'running' }], [podOf({ containers: [{ image: 'wanted' }] })]);
    expect([...stored.keys()]).toEqual(['running', 'wanted', 'leased', 'renamed', 'imported']);
  });
});
