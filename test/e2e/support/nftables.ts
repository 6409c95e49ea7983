import { run } from './host.ts';

/** A table's chains and sets by name, in a form that doesn't depend on the order in which they were added. */
export function contentsOf(id) {
  const blocks = run('nft', `list table ${id}`).matchAll(/^\t(\w+ \S+) \{\n([^]*?)^\t\}/gm);
  const sorted = (_, elements) => elements.trim().split(/,\s*/).sort().join(', ');
  // The kernel gives a dynamic set its default size when a rule first updates it.
  const normalize = (body) => body.replace(/(?<=elements = \{)([^}]*)/, sorted).replace('\t\tsize 65535\n', '');
  return Object.fromEntries([...blocks].map(([, name, body]) => [name, normalize(body)]));
}
