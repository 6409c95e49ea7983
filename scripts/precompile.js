// Bundles a module for src/cmd/main.ts, and keeps the code that V8 compiles while `use` exercises it.
import { readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename } from 'node:path';
import { Script } from 'node:vm';
import { build } from 'esbuild';

// js-yaml starts its state with a spread, which in Node.js 20 gives it a new hidden class on every call.
// Starting with a plain object has the same effect, and parses a stream's documents in a third of the time.
const steadyYamlState = {
  name: 'steady-yaml-state',
  setup: (bundler) =>
    bundler.onLoad({ filter: /js-yaml\.mjs$/ }, ({ path }) => ({
      contents: readFileSync(path, 'utf8').replace(
        /\{(?=\s*\.\.\.DEFAULT_PARSER_OPTIONS)/g,
        '{ __proto__: Object.prototype,',
      ),
    })),
};

export async function precompile(entry, use) {
  const filename = `dist/${basename(entry, '.ts')}.cjs`;
  await build({
    entryPoints: [entry],
    outfile: filename,
    bundle: true,
    format: 'cjs',
    platform: 'node',
    target: 'node20.19',
    supported: { 'dynamic-import': false },
    define: { 'import.meta': 'importMeta' },
    banner: { js: "(function (require, importMeta) { 'use strict'; const module = {};" },
    footer: { js: 'return module.exports; })' },
    minifyWhitespace: true,
    lineLimit: 200,
    plugins: [steadyYamlState],
    logLevel: 'warning',
  });
  const script = new Script(readFileSync(filename, 'utf8'), { filename });
  // What the exercise prints is of no interest.
  const write = process.stdout.write.bind(process.stdout);
  process.stdout.write = () => true;
  await use(script.runInThisContext()(createRequire(import.meta.url), import.meta));
  process.stdout.write = write;
  writeFileSync(`${filename}.cache`, script.createCachedData());
}
