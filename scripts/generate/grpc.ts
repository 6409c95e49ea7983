import { execFileSync } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname } from 'node:path';

/** NAME.gen.ts beside each NAME.proto under src/. */
export function generateGrpc() {
  const names = readdirSync('src', { recursive: true, encoding: 'utf8' }).filter((name) => name.endsWith('.proto'));
  return Object.fromEntries(names.map((name) => [`src/${name.replace(/proto$/, 'gen.ts')}`, compile(`src/${name}`)]));
}

function compile(file) {
  const out = mkdtempSync(`${tmpdir()}/lxpod-`);
  try {
    const plugin = { local: 'node_modules/.bin/protoc-gen-es', out, opt: ['target=ts', 'erasable_syntax=true'] };
    const template = JSON.stringify({ version: 'v2', plugins: [plugin] });
    execFileSync('node_modules/.bin/buf', ['generate', '--template', template, dirname(file)]);
    return readFileSync(`${out}/${basename(file, '.proto')}_pb.ts`, 'utf8');
  } finally {
    rmSync(out, { recursive: true });
  }
}
