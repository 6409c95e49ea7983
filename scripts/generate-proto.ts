// Makes NAME.gen.ts beside each .proto file under src/.
import { execFileSync } from 'node:child_process';
import { readdirSync, renameSync } from 'node:fs';
import { dirname } from 'node:path';

process.chdir(`${import.meta.dirname}/..`);
for (const file of readdirSync('src', { recursive: true, encoding: 'utf8' }).filter((name) =>
  name.endsWith('.proto'),
)) {
  const out = dirname(`src/${file}`);
  const plugin = { local: 'node_modules/.bin/protoc-gen-es', out, opt: ['target=ts', 'erasable_syntax=true'] };
  const template = JSON.stringify({ version: 'v2', plugins: [plugin] });
  execFileSync('node_modules/.bin/buf', ['generate', '--template', template, out], { stdio: 'inherit' });
  const stem = `src/${file.slice(0, -'.proto'.length)}`;
  renameSync(`${stem}_pb.ts`, `${stem}.gen.ts`);
}
