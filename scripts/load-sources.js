import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { build } from 'esbuild';

/** All the exports of these files, by their paths in the repository. Node.js 20 can't import TypeScript itself. */
export async function loadSources(files) {
  const folder = mkdtempSync(`${tmpdir()}/lxpod-`);
  await build({
    stdin: {
      contents: files.map((file) => `export * from './${file}';`).join('\n'),
      resolveDir: `${import.meta.dirname}/..`,
    },
    bundle: true,
    format: 'esm',
    platform: 'node',
    define: { 'import.meta.url': JSON.stringify(import.meta.url) },
    // Bundled CommonJS packages still call require() for Node.js's own modules.
    banner: { js: "const require = process.getBuiltinModule('module').createRequire(import.meta.url);" },
    outfile: `${folder}/sources.mjs`,
  });
  return import(`${folder}/sources.mjs`).finally(() => rmSync(folder, { recursive: true }));
}
