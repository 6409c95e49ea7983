#!/usr/bin/env node
// Editors, hooks and scripts run `lxpod check` and `lxpod get` often, Terraform starts its provider several times a run, and
// loading them would take longer than their work. So each has a bundle of its own, with V8's compiled code, which Node.js 20
// doesn't cache. See scripts/precompile.js.
import type * as CheckProgram from './precompiled/check-program.ts';

const command = process.argv[2];
if (command === 'check' || command === 'get' || command === 'terraform-provider') {
  // An import of one of these would also load all that it exports lazily.
  const { readFileSync } = process.getBuiltinModule('node:fs');
  const { createRequire } = process.getBuiltinModule('node:module');
  const { Script } = process.getBuiltinModule('node:vm');
  const filename = `${import.meta.dirname}/${command}-program.cjs`;
  // Another version of V8 passes over the cache, and compiles the text as usual.
  const script = new Script(readFileSync(filename, 'utf8'), {
    filename,
    cachedData: readFileSync(`${filename}.cache`),
  });
  const load = script.runInThisContext() as (require: NodeJS.Require, meta: ImportMeta) => typeof CheckProgram;
  const { program, main } = load(createRequire(filename), import.meta);
  await main(program());
} else {
  await import('./lxpod.ts');
}
