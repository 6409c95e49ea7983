// Makes docs/reference/podspec.gen.md from the rows that the kubelet tests prove.
import { writeFileSync } from 'node:fs';
import { podSpecTable } from '../test/kubelet/podspec-table.ts';

writeFileSync(new URL('../docs/reference/podspec.gen.md', import.meta.url), podSpecTable());
