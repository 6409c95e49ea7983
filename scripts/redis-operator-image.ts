// Writes the Redis operator's image as an OCI archive, from dist/ and this machine's Node.js, so it needs no registry.
// Usage: npm run build && npx tsx scripts/redis-operator-image.ts FILE [NAME]
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { archive, image, layer, programs } from '../test/support/oci.ts';
import { file } from '../test/support/tar.ts';

const [target, name = 'localhost/lxpod-redis-operator:latest'] = process.argv.slice(2);
const main = new URL('../dist/lxpod.js', import.meta.url);
const dist = new URL('.', main);
if (!target || !existsSync(main)) {
  console.error('usage: npm run build && npx tsx scripts/redis-operator-image.ts FILE [NAME]');
  process.exit(2);
}

const node = programs({ 'usr/local/bin/node': process.execPath });
const code = readdirSync(dist)
  .filter((each) => each.endsWith('.js'))
  .map((each) => file(`opt/lxpod/dist/${each}`, readFileSync(new URL(each, dist))));
// The one package that the operator loads from outside the bundle.
const patterns = file('opt/lxpod/node_modules/re2js/index.js', readFileSync(createRequire(dist).resolve('re2js')));
const layers = [node, [...code, patterns, file('opt/lxpod/package.json', '{"type":"module"}')]];
const config = { Entrypoint: ['node', '/opt/lxpod/dist/lxpod.js', 'redis', 'operator'], User: '65534:65534' };
// Leave the layer uncompressed: a push compresses it anyway, and an import would only have to decompress it.
const built = image(
  layers.map((entries) => layer(entries, { compression: 'none' })),
  config,
);
writeFileSync(target, archive({ [name]: built }));
