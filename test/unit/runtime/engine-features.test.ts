import { expect, test } from 'vitest';
import { LxpodError } from '../../../src/base/errors.ts';
import { resolveContainerFeatures, resolveEngineFeatures } from '../../../src/runtime/spec/engine-features.ts';

function resolve(config, annotations = {}) {
  const profile = async (name) => {
    if (name === 'lan') return { config };
    throw new LxpodError('invalid', `Incus has no profile ${name}`);
  };
  const pod = {
    namespace: 'home',
    name: 'nas-0',
    uid: '1',
    annotations: { 'lxpod.io/profiles': 'lan', ...annotations },
  };
  return resolveEngineFeatures({ instances: { profile } }, pod);
}

test.each(['home/nas-0', 'other/web, home/nas-0', 'home/nas-*', 'home/*', '*'])(
  'a profile that allows %j is given',
  async (list) => {
    expect(await resolve({ 'user.lxpod.allow': list })).toEqual({ profiles: ['lan'], nesting: false });
  },
);

test.each([undefined, '', 'home', 'home/nas', 'other/nas-0', 'other/*'])(
  'a profile that allows %j is refused',
  async (list) => {
    await expect(resolve({ 'user.lxpod.allow': list })).rejects.toThrow('the profile lan, which is not allowed');
  },
);

test('a profile that does not exist is refused like any other', async () => {
  await expect(resolve({}, { 'lxpod.io/profiles': 'wan' })).rejects.toThrow('the profile wan, which is not allowed');
});

test('nesting is allowed only with a profile that has it', async () => {
  const [allow, ask] = [{ 'user.lxpod.allow': '*' }, { 'lxpod.io/nesting': 'true' }];
  await expect(resolve(allow, ask)).rejects.toThrow('asks for nesting');
  expect(await resolve({ ...allow, 'security.nesting': 'true' }, ask)).toMatchObject({ nesting: true });
});

test.each([
  ['system', {}, { profiles: ['own'], nesting: true }],
  ['sidecar', {}, { profiles: [], nesting: false }],
  ['sidecar', { allow: { nesting: true } }, { profiles: [], nesting: true }],
  ['sidecar', { profiles: ['own'] }, { profiles: ['own'], nesting: true }],
])("the container %s, under the flags %j, gets its share of another's profile", async (container, flags, expected) => {
  const config = { 'user.lxpod.allow': '*', 'user.lxpod.containers': 'system', 'security.nesting': 'true' };
  const context = { ...flags, instances: { profile: async () => ({ config }) } };
  const pod = { annotations: { 'lxpod.io/profiles': 'own', 'lxpod.io/nesting': 'true' } };
  expect(await resolveContainerFeatures(context, pod, container)).toEqual(expected);
});
