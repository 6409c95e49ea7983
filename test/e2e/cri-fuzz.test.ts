// FUZZ_SEED and FUZZ_RUNS choose other cases, and more of them.
import { connect } from 'node:net';
import { status } from '@grpc/grpc-js';
import fc from 'fast-check';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { damagedRequest, oddRequest } from '../support/cri-arbitraries.ts';
import { METHODS } from '../support/cri-client.ts';
import { damagedFrames } from '../support/spdy-arbitraries.ts';
import { spdySocket } from '../unit/client/streaming/fixture.ts';
import { removeCriPods, runCriPod, shellIn, startCriDaemon } from './support/cri.ts';
import { eventually, scratchDirectory } from './support/host.ts';

const RUNS = Number(process.env.FUZZ_RUNS ?? 25);
const sample = (arbitrary, numRuns = RUNS) =>
  fc.sample(arbitrary, { seed: Number(process.env.FUZZ_SEED ?? 1), numRuns });
const UNARY = METHODS.filter(({ methodKind }) => methodKind === 'unary');

let daemon;
let cri;
beforeAll(async () => {
  daemon = await startCriDaemon();
  cri = daemon.cri;
  await eventually(() => cri.listPodSandbox());
});
afterEach(async () => {
  expect(await shellIn(cri, await runCriPod(cri), 'echo alive')).toBe('alive');
  await removeCriPods(cri);
  expect(daemon.log).not.toMatch(/"level":"(error|fatal)"/);
});
afterAll(() => removeCriPods(cri).finally(daemon.stop));

async function expectAnswer(method, request) {
  const failure = await cri[method.localName](request, { deadline: Date.now() + 60_000 }).catch((error) => error);
  const broken = [status.INTERNAL, status.DEADLINE_EXCEEDED].includes(failure.code);
  expect(broken && `${method.name}: ${failure.message}: ${request.toString('base64').slice(0, 2000)}`).toBe(false);
}

test('every damaged request is answered', async () => {
  // A damaged request that still decodes could name any path or registry, so the next test covers those calls with safe
  // values.
  const noise = fc.uint8Array({ maxLength: 40 }).map((bytes) => Buffer.from(bytes));
  for (const method of UNARY) {
    const requests = ['RunPodSandbox', 'PullImage'].includes(method.name) ? noise : damagedRequest(method);
    await Promise.all(sample(requests).map((request) => expectAnswer(method, request)));
  }
});

test('every request with odd values is answered', async () => {
  const victim = await runCriPod(cri);
  const directory = scratchDirectory();
  const inDirectory = fc.constantFrom('', directory, `${directory}/new`, `${directory}/a\nb`, `${directory}/\0`);
  const known = {
    podSandboxId: fc.constant(victim.podSandboxId),
    containerId: fc.constant(victim.containerId),
    runtimeHandler: fc.constant(''),
    image: fc.constantFrom('busybox', 'localhost/none', 'localhost/a\nb', ''),
    logDirectory: inDirectory,
    hostPath: inDirectory,
    logPath: fc.constantFrom('', 'log', 'a/b', '\0'),
    cgroupParent: fc.constantFrom('', '\0', 'a\nb/..'),
  };
  const last = ({ name }) => Number(/^(Stop|Remove)/.test(name));
  for (const method of UNARY.toSorted((a, b) => last(a) - last(b))) {
    for (const request of sample(oddRequest(method, known))) await expectAnswer(method, request);
  }
});

test('connections that send garbage, or nothing, block no other connection', async () => {
  const silent = connect('/run/lxpod.sock');
  const preface = Buffer.from('PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0');
  const noisy = sample(fc.uint8Array({ maxLength: 200 }), 4 * RUNS).map((noise) => {
    const socket = connect('/run/lxpod.sock').on('error', () => {});
    return socket.resume().end(Buffer.concat([preface, noise]));
  });
  expect((await cri.version()).runtimeName).toBe('lxpod');
  for (const socket of [silent, ...noisy]) socket.destroy();
});

test('every connection that is sent damaged SPDY frames is closed, and leaves no process', async () => {
  const pod = await runCriPod(cri, { stdin: true });
  const streams = { ...pod, stdin: true, stdout: true };
  const offers = [
    () => cri.exec({ ...streams, stderr: true, cmd: ['sleep', '881'] }),
    () => cri.exec({ ...streams, tty: true, cmd: ['sleep', '881'] }),
    () => cri.attach({ ...streams, stderr: true }),
    () => cri.portForward(pod),
  ];
  for (const [index, bytes] of sample(damagedFrames, 12 * RUNS).entries()) {
    const { url } = await offers[index % offers.length]();
    const socket = await spdySocket(url, 'v4.channel.k8s.io, portforward.k8s.io');
    await new Promise((resolve) => socket.on('close', resolve).resume().end(bytes));
  }
  await eventually(async () => expect(await shellIn(cri, pod, 'ps -o args')).not.toMatch('881'));
});
