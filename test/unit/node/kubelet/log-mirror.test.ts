import { mkdirSync, mkdtempSync, readdirSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { afterAll, expect, test } from 'vitest';
import { LogMirror } from '../../../../src/node/kubelet/logs/mirror.ts';

const top = mkdtempSync(`${tmpdir()}/mirror-`);
afterAll(() => rmSync(top, { recursive: true }));

const [UID, ID] = ['01234567-0000-0000-0000-0123456789ab', 'c'.repeat(64)];

/** A Pod with one container that has written its log, as the shim would. */
async function start(name, root = mkdtempSync(`${top}/log-`)) {
  const pod = { name, namespace: 'shop', uid: UID };
  const mirror = new LogMirror(mkdtempSync(`${top}/pod-`), root);
  const container = {
    id: ID,
    config: { name: 'main', logMirrorPath: mirror.pathOf(pod, { name: 'main', attempt: 2 }) },
  };
  await mirror.add(pod, container);
  for (const suffix of ['', '.1']) writeFileSync(container.config.logMirrorPath + suffix, '');
  return { root, pod, mirror, container, list: () => readdirSync(root, { recursive: true }).sort() };
}

test("the files have kubelet's names, and go with their container", async () => {
  const { root, pod, mirror, container, list } = await start('web');
  const directories = ['pods', `pods/shop_web_${UID}`, `pods/shop_web_${UID}/main`];
  const logs = ['2.log', '2.log.1'].map((name) => `${directories[2]}/${name}`);
  expect(list()).toEqual(['containers', `containers/web_shop_main-${ID}.log`, ...directories, ...logs]);
  expect(statSync(`${root}/pods`).mode & 0o777).toBe(0o750);
  await mirror.remove(pod, container);
  expect(list()).toEqual(['containers', ...directories]);
});

test("removing a Pod leaves a real kubelet's Pod of the same name", async () => {
  const root = mkdtempSync(`${top}/log-`);
  for (const directory of ['containers', 'pods/shop_web_theirs'])
    mkdirSync(`${root}/${directory}`, { recursive: true });
  symlinkSync(`${root}/pods/shop_web_theirs/main/0.log`, `${root}/containers/web_shop_main-theirs.log`);
  writeFileSync(`${root}/containers/web.txt`, '');
  const before = readdirSync(root, { recursive: true }).sort();
  const { mirror, list } = await start('web', root);
  await mirror.removeAll();
  expect(list()).toEqual(before);
});

test('the longest name of a Pod fits, and its link goes even if its directory has gone', async () => {
  const { root, mirror, list } = await start('a'.repeat(253));
  rmSync(`${root}/pods`, { recursive: true });
  await mirror.removeAll();
  expect(list()).toEqual(['containers']);
});
