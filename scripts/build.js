// Builds dist/: the commands, split so that each loads only what it uses, the library, the DNS server and the
// native helper.
import { execFileSync } from 'node:child_process';
import { chmodSync, readFileSync, rmSync } from 'node:fs';

import { build } from 'esbuild';
import { buildNative } from './build-native.js';
import { exerciseProvider } from './exercise-provider.js';
import { precompile } from './precompile.js';

process.chdir(`${import.meta.dirname}/..`);
const { bin } = JSON.parse(readFileSync('package.json', 'utf8'));
const LIBRARY = 'src/cmd/library.ts';
const commands = Object.values(bin);

rmSync('dist', { recursive: true, force: true });
await build({
  entryPoints: {
    lxpod: 'src/cmd/main.ts',
    lxe: 'src/cmd/lxe/main.ts',
    index: LIBRARY,
    'backup-worker': 'src/addons/backup/schedule/worker.ts',
  },
  outdir: 'dist',
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: 'node20.19',
  external: ['lmdb'],
  // Bundled CommonJS packages still call require() for Node.js's own modules.
  banner: {
    js: "import { createRequire as makeRequire } from 'node:module'; const require = makeRequire(import.meta.url);",
  },
  logLevel: 'warning',
});
// The DNS server is one file, which the daemon copies. CommonJS spares it the memory of Node.js's module loader.
await build({
  entryPoints: ['src/node/dns/server/main.ts'],
  outfile: 'dist/dns.cjs',
  bundle: true,
  platform: 'node',
  target: 'node20.19',
  logLevel: 'warning',
});
for (const file of commands) chmodSync(file, 0o755);

await precompile('src/cmd/precompiled/check-program.ts', ({ program }) =>
  program().parseAsync(['check', 'examples'], { from: 'user' }),
);
// A usage error makes the command load all its modules, and exit before it looks for a daemon.
await precompile('src/cmd/precompiled/get-program.ts', ({ program }) =>
  program()
    .parseAsync(['get', '--raw', 'no-path'], { from: 'user' })
    .catch(() => {}),
);
await precompile('src/cmd/precompiled/terraform-provider-program.ts', exerciseProvider);

const declarations = [
  '--declaration',
  '--emitDeclarationOnly',
  '--noCheck',
  '--rootDir',
  'src',
  '--outDir',
  'dist/types',
];
execFileSync('node_modules/.bin/tsc', ['--ignoreConfig', ...declarations, '--module', 'nodenext', LIBRARY], {
  stdio: 'inherit',
});

buildNative();
