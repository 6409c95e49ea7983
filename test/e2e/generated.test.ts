// Some generators read a real kube-apiserver, so this runs on the test host.
import { readdirSync, readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { GENERATORS } from '../../scripts/generate/generators.ts';
import { has } from '../support/prerequisites.ts';
import { startKubeApiserver } from './support/kube-apiserver.ts';

const CAN_RUN = { syscalls: has('libseccomp'), schema: has('Kubernetes'), protobuf: has('Kubernetes') };
const generated = [];

let server;
beforeAll(async () => {
  if (CAN_RUN.schema) vi.stubEnv('KUBECONFIG', (server = await startKubeApiserver()).kubeconfig);
});
afterAll(() => server?.close());

for (const [name, generate] of Object.entries(GENERATORS)) {
  test.runIf(CAN_RUN[name] ?? true)(`the files of \`npm run generate ${name}\` are up to date`, () => {
    const files = Object.entries(generate());
    generated.push(...files.map(([path]) => path));
    expect(files.filter(([path, text]) => readFileSync(path, 'utf8') !== text).map(([path]) => path)).toEqual([]);
  });
}

test.runIf(Object.values(CAN_RUN).every(Boolean))('every generated file has a generator', () => {
  const paths = ['docs', 'src'].flatMap((top) => readdirSync(top, { recursive: true }).map((name) => `${top}/${name}`));
  expect(paths.filter((path) => path.includes('.gen.')).sort()).toEqual(generated.sort());
});
