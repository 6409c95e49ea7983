import { expect, test } from 'vitest';
import { ContainerState } from '../../../src/node/cri/api/api.gen.ts';
import { toCriContainerStatus } from '../../../src/node/cri/convert/status.ts';
import { recoverLostContainers } from '../../../src/node/kubelet/worker/lost-containers.ts';
import { podPidsLimit } from '../../../src/runtime/cgroups/limits.ts';

test("a Pod's limit of processes is the operator's, if it is a number that the kernel takes", () => {
  expect(podPidsLimit({ LXPOD_POD_PIDS: ' 2000\n' })).toBe(2000);
  for (const text of ['0', '-1', 'max', '1e3', '5000000'])
    expect(() => podPidsLimit({ LXPOD_POD_PIDS: text })).toThrow(`LXPOD_POD_PIDS: "${text}" is not a number from 16`);
});

test.each([
  [{ message: 'cannot reach Incus', interrupted: true }, ContainerState.CONTAINER_CREATED, undefined],
  [{ message: 'lxpod was stopped during the start', interrupted: false }, ContainerState.CONTAINER_EXITED, 128],
  [{ message: 'no such command', interrupted: false }, ContainerState.CONTAINER_EXITED, 128],
])('kubelet sees a failed start as an exit only if it counts as a run: %j', (why, state, exitCode) => {
  const exit = { code: 128, reason: 'StartError', finishedAt: 2, ...why };
  const container = { id: 'a', config: { name: 'main' }, state: 'exited', createdAt: 1, exit };
  expect(toCriContainerStatus(container)).toMatchObject({ state, exitCode });
});

test("a run that is recorded only in the Pod's status counts, with its known exit", () => {
  const startedAt = '2026-01-01T00:00:00Z';
  const states = {
    known: { state: { running: { startedAt } } },
    running: { state: { running: { startedAt } } },
    ended: { state: { terminated: { exitCode: 0, startedAt } } },
    waiting: { state: { waiting: {} }, lastState: { terminated: { exitCode: 3, startedAt } } },
    unborn: { state: { waiting: {} }, containerID: undefined },
  };
  const containerStatuses = Object.entries(states).map(([name, rest]) => {
    return { name, containerID: `lxpod://${name}`, restartCount: 2, ...rest };
  });
  const pod = { spec: { containers: Object.keys(states).map((name) => ({ name })) }, status: { containerStatuses } };
  const events = [];
  const context = {
    pod,
    files: { logs: '/logs' },
    recordEvent: (_, reason, __, { name }) => events.push([reason, name]),
  };
  const containers = [{ config: { name: 'known', attempt: 2 } }, { config: { name: 'running', attempt: 1 } }];
  const sandboxes = [
    { id: 'later', createdAt: Date.parse(startedAt) + 5000 },
    { id: 'its own', createdAt: Date.parse(startedAt) + 400 },
  ];
  const runs = recoverLostContainers(context, sandboxes, containers);
  expect(runs.map(({ id, sandboxId, config, exit }) => [id, sandboxId, config.attempt, exit.code])).toEqual([
    ['running', 'its own', 2, 255],
    ['ended', 'its own', 2, 0],
    ['waiting', 'its own', 2, 3],
  ]);
  expect(events).toEqual([['ContainerLost', 'running']]);
});
