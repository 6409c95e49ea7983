import { expect, test } from 'vitest';
import { desiredSettings, listChanges, plannedSettings } from '../../../src/runtime/engine/instance-settings.ts';
import { wasKeptAs } from '../../../src/runtime/engine/kept-instance.ts';

const root = { type: 'disk', path: '/', pool: 'default' };
const made = {
  ephemeral: false,
  profiles: ['lan'],
  config: { 'raw.lxc': 'lines', 'user.lxpod.pod': 'default/m', 'user.lxpod.record': 'old', 'volatile.uuid': '1' },
  devices: { root, eth0: { type: 'none' } },
};
const changesAfter = ({ config, devices, ...fields }) => {
  const present = {
    ...made,
    ...fields,
    config: { ...made.config, ...config },
    devices: { ...made.devices, ...devices },
  };
  return listChanges(present, desiredSettings(present, plannedSettings(made)));
};

test("the engine's notes, a user's labels, a claim's record and the root's size may change", () => {
  const config = { 'volatile.uuid': '2', 'user.note': 'x', 'snapshots.schedule': '@daily', 'user.lxpod.record': 'new' };
  expect(changesAfter({ config, devices: { root: { ...root, size: '1GiB' } } })).toEqual([]);
});

test('everything that decides how the container runs is undone', () => {
  for (const key of ['limits.memory', 'boot.autostart', 'environment.A', 'user.user-data', 'raw.lxc', 'user.lxpod.pod'])
    expect(changesAfter({ config: { [key]: 'x' } })).toEqual([key]);
  const devices = { eth0: { type: 'nic' }, port: { type: 'proxy' } };
  const changes = changesAfter({ devices, profiles: [], ephemeral: true });
  expect(changes).toEqual(['device eth0', 'device port', 'profiles', 'ephemeral']);
});

test('a renamed kept instance is told from a copy of it', () => {
  const renamed = { name: 'b', created_at: 'then', config: { 'user.lxpod.kept': 'a', 'user.lxpod.created': 'then' } };
  const candidates = [renamed, { ...renamed, created_at: 'later' }, { ...renamed, name: 'a' }];
  expect(candidates.map((each) => wasKeptAs(each, 'a'))).toEqual([true, false, false]);
});
