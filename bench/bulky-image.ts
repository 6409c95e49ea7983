import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { run, scratchDirectory } from '../test/e2e/support/host.ts';
import { image, layer } from '../test/support/oci.ts';
import { file } from '../test/support/tar.ts';

/** The test host's busybox, with layers of 100 MB on top. Each has 2,000 files, which compress to about half. */
export function bulkyImage(megabytes) {
  const directory = scratchDirectory();
  run('skopeo', 'copy', '--dest-decompress', 'docker://busybox', `dir:${directory}`);
  const [{ digest }] = JSON.parse(readFileSync(`${directory}/manifest.json`, 'utf8')).layers;
  const bulk = Array.from({ length: megabytes / 100 }, (_, part) =>
    layer(
      Array.from({ length: 2000 }, (_, at) =>
        file(`bulk/${part}/${at % 40}/${at}`, randomBytes(25_000).toString('hex')),
      ),
    ),
  );
  return image([layer(readFileSync(`${directory}/${digest.slice(7)}`)), ...bulk], { Cmd: ['sh'] });
}
