#!/usr/bin/env node
// The entry point of `lxpod`. Most commands start in lxpod.ts. Editors, hooks and scripts run `check` and `get` often,
// and Terraform starts its provider several times per run, so loading these three would take longer than their work.
// Each has a bundle of its own in precompiled/, which is shipped with V8's compiled code, because Node.js 20 has no
// compile cache. scripts/precompile.js builds them.
import type * as CheckProgram from './precompiled/check-program.ts';

const command = process.argv[2];
if (command === 'check' || command === 'get' || command === 'terraform-provider') {
  // Importing a built-in module as an ES module would also load everything that it exports lazily.
  const { readFileSync } = process.getBuiltinModule('node:fs');
  const { createRequire } = process.getBuiltinModule('node:module');
  const { Script } = process.getBuiltinModule('node:vm');
  const filename = `${import.meta.dirname}/${command}-program.cjs`;
  // Another version of V8 ignores the cache, and compiles the source as usual.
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
