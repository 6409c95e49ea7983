// npm run generate NAME...
import { writeFileSync } from 'node:fs';
import { GENERATORS } from './generators.ts';

const names = process.argv.slice(2);
if (names.length === 0 || names.some((name) => !Object.hasOwn(GENERATORS, name))) {
  console.error(`usage: npm run generate [${Object.keys(GENERATORS).join('] [')}]`);
  process.exit(2);
}
for (const name of names) {
  for (const [path, text] of Object.entries<string>(GENERATORS[name]())) writeFileSync(path, text);
}
