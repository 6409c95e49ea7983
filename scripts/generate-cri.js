// Makes src/cri/api.gen.ts from src/cri/api.proto.
import { execFileSync } from 'node:child_process';
import { renameSync } from 'node:fs';

process.chdir(`${import.meta.dirname}/..`);
const plugin = { local: 'node_modules/.bin/protoc-gen-es', out: 'src/cri', opt: ['target=ts', 'erasable_syntax=true'] };
const template = JSON.stringify({ version: 'v2', plugins: [plugin] });
execFileSync('node_modules/.bin/buf', ['generate', '--template', template, 'src/cri'], { stdio: 'inherit' });
renameSync('src/cri/api_pb.ts', 'src/cri/api.gen.ts');
