#!/usr/bin/env node
// Editors and commit hooks run `lxpod check` often, and loading it would take longer than the check itself.
// So it has a bundle of its own, with V8's compiled code, which Node.js 20 doesn't cache. See scripts/precompile.js.
import type * as CheckProgram from './check-program.ts';

if (process.argv[2] === 'check') {
  // An import of one of these would also load all that it exports lazily.
  const { readFileSync } = process.getBuiltinModule('node:fs');
  const { createRequire } = process.getBuiltinModule('node:module');
  const { Script } = process.getBuiltinModule('node:vm');
  const filename = `${import.meta.dirname}/check-program.cjs`;
  // Another version of V8 passes over the cache, and compiles the text as usual.
  const script = new Script(readFileSync(filename, 'utf8'), {
    filename,
    cachedData: readFileSync(`${filename}.cache`),
  });
  const load = script.runInThisContext() as (require: NodeJS.Require, meta: ImportMeta) => typeof CheckProgram;
  const { checkProgram, main } = load(createRequire(filename), import.meta);
  await main(checkProgram());
} else {
  await import('./lxpod.ts');
}
