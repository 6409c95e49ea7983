import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { parseImageName } from '../../../../src/runtime/image/name.ts';
import { parseReference } from '../../../../src/runtime/image/reference.ts';
import { readRemotes } from '../../../../src/runtime/image/remotes.ts';

const DIGEST = `sha256:${'ab'.repeat(32)}`;

describe('an OCI name', () => {
  test.each([
    ['busybox', 'docker.io/library/busybox:latest'],
    ['docker.io/busybox:1.36', 'docker.io/library/busybox:1.36'],
    ['index.docker.io/a/b', 'docker.io/a/b:latest'],
    ['localhost/a', 'localhost/a:latest'],
    ['localhost:5000', 'docker.io/library/localhost:5000'],
    ['host:5000/a__b/c--d.e:V_1', 'host:5000/a__b/c--d.e:V_1'],
    ['[::1]:5000/a', '[::1]:5000/a:latest'],
    [`busybox:1@${DIGEST}`, `docker.io/library/busybox@${DIGEST}`],
  ])('%s is %s', (text, name) => expect(parseReference(text).name).toBe(name));

  test.each([
    ['', 'repository'],
    ['Busybox', 'lower-case'],
    ['busybox\n', 'repository'],
    ['a//b', 'repository'],
    ['../a', 'not a host'],
    ['--help', 'repository'],
    ['busybox:', 'a tag'],
    ['busybox@sha256:12', 'a digest'],
    ['https://docker.io/busybox', '://'],
    [DIGEST, 'an ID'],
    ['a'.repeat(1e6), 'too long'],
  ])('is refused with its cause (%#)', (text, cause) => expect(() => parseReference(text)).toThrow(cause));

  test('is refused, or reads back as itself', () => {
    const piece = fc.constantFrom('a', 'B', '0', '.', '-', '_', '/', ':', '@', DIGEST, 'docker.io', 'localhost', ' ');
    const attempt = (text) => {
      try {
        return parseReference(text);
      } catch (error) {
        expect(error.code).toBe('invalid');
      }
    };
    fc.assert(
      fc.property(fc.string({ unit: piece, maxLength: 8 }), (text) => {
        const reference = attempt(text);
        if (reference) expect(parseReference(reference.name)).toEqual(reference);
      }),
      { seed: 1, numRuns: 3000 },
    );
  });
});

describe('the kind of a name', () => {
  const remotes = async () => new Map(['images', 'ubuntu', 'my.host'].map((name) => [name, { server: name }]));
  const read = async (text, lxe) =>
    (await parseImageName(text, remotes, lxe)).map((name) =>
      name.kind === 'oci' ? name.name : `${name.remote?.server ?? 'local'} ${name.alias}`,
    );

  test.each([
    ['local/debian', 'local debian'],
    ['images/debian/12:latest', 'images debian/12'],
    ['ubuntu/24.04', 'ubuntu 24.04'],
    ['ubuntu', 'docker.io/library/ubuntu:latest'],
    ['ubuntu/nginx:1.18', 'docker.io/ubuntu/nginx:1.18'],
    [`ubuntu/nginx@${DIGEST}`, `docker.io/ubuntu/nginx@${DIGEST}`],
    ['docker.io/ubuntu/nginx', 'docker.io/ubuntu/nginx:latest'],
    ['valkey/valkey', 'docker.io/valkey/valkey:latest'],
    ['my.host/a', 'my.host/a:latest'],
    ['system.lxpod/my.host/a:latest', 'my.host a'],
    ['system.lxpod/debian', 'local debian'],
  ])('%s means %s', async (text, meaning) => expect(await read(text)).toEqual([meaning]));

  test.each([
    ['debian:latest', {}, ['local debian', 'docker.io/library/debian:latest']],
    ['docker.io/library/images/debian/12', {}, ['images debian/12']],
    ['images/a:b', {}, ['images a%b']],
    ['Mine', {}, ['local Mine']],
    ['jammy', { defaultRemote: 'ubuntu' }, ['local jammy', 'ubuntu jammy', 'docker.io/library/jammy:latest']],
  ])("with LXE's naming, %s is tried in order", async (text, lxe, meanings) =>
    expect(await read(text, lxe)).toEqual(meanings),
  );

  test("an unknown remote and the engines' own spelling get a hint", async () => {
    await expect(read('system.lxpod/nowhere/a')).rejects.toMatchObject({
      hint: 'The remotes are: local, images, ubuntu, my.host.',
    });
    await expect(read('images:debian/12')).rejects.toMatchObject({
      hint: 'A system image is written images/debian/12.',
    });
  });

  test("an alias can't reach another path of the engine's API", async () => {
    await expect(read('local/../../instances')).rejects.toMatchObject({ code: 'invalid' });
  });
});

describe('remotes', () => {
  function withConfig(kind, content) {
    const directory = mkdtempSync(`${tmpdir()}/remotes-`);
    onTestFinished(() => rmSync(directory, { recursive: true }));
    writeFileSync(`${directory}/config.yml`, content);
    const prefix = kind.toUpperCase();
    return readRemotes(kind, undefined, {
      [`${prefix}_CONF`]: directory,
      [`${prefix}_GLOBAL_CONF`]: `${directory}/none`,
    });
  }

  test("are the built-in ones and the client's image servers", async () => {
    const remotes = await withConfig(
      'incus',
      `remotes:
        local: {addr: "unix://"}
        docker: {addr: "https://docker.io", protocol: oci}
        images: {addr: "https://mirror.example", protocol: simplestreams}
        lab: {addr: "https://lab.example:8443"}`,
    );
    expect([...remotes.keys()]).toEqual(['images', 'ubuntu', 'lab']);
    expect(remotes.get('images').server).toBe('https://mirror.example');
    expect(remotes.get('ubuntu').translate('jammy')).toBe('ubuntu/jammy/cloud');
  });

  test('leave out the server that shut LXD out', async () => {
    const remotes = await withConfig('lxd', 'remotes: {images: {addr: "https://images.linuxcontainers.org"}}');
    expect(remotes.get('images').server).toBe('https://images.lxd.canonical.com');
  });

  test('may come from an empty file, but not from a broken or missing one', async () => {
    expect((await withConfig('incus', '')).size).toBe(2);
    await expect(withConfig('incus', 'remotes: [')).rejects.toThrow(/cannot read the remotes in .*config.yml/);
    await expect(readRemotes('lxd', '/nonexistent/config.yml')).rejects.toThrow('does not exist');
  });
});
