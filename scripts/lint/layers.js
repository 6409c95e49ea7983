// An oxlint plugin that enforces the layout of src/. CONTRIBUTING.md describes the layers, and .oxlintrc.json lists them.
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';

const SOURCE = resolve(import.meta.dirname, '../../src');

/** The directory of a file, as its names from src/ down. */
const directoryOf = (file) => relative(SOURCE, file).split('/').slice(0, -1);

/** A visitor that calls `check` for each import of another file in src/, with the directories of both files. */
function onImports(context, check) {
  function visit({ source }) {
    if (!source?.value?.startsWith('.')) return;
    const file = resolve(dirname(context.filename), source.value);
    if (!file.startsWith(`${SOURCE}/`)) return;
    const message = check(directoryOf(context.filename), directoryOf(file));
    if (message) context.report({ node: source, message });
  }
  const kinds = ['ImportDeclaration', 'ImportExpression', 'ExportNamedDeclaration', 'ExportAllDeclaration'];
  return Object.fromEntries([...kinds, 'TSImportType'].map((kind) => [kind, visit]));
}

/** A layer imports only the layers on its allow list. One that has no list is an error. */
const allowed = {
  meta: { schema: [{ type: 'object' }] },
  create(context) {
    const [allowLists] = context.options;
    const [layer = ''] = directoryOf(context.filename);
    if (!(layer in allowLists)) {
      const message = `src/${layer} is not a layer. Move this file, or add an allow list to .oxlintrc.json.`;
      return { Program: (node) => context.report({ node, message }) };
    }
    return onImports(context, (_, [target]) => {
      if (target !== layer && !allowLists[layer].includes(target)) return `${layer}/ may not import ${target}/.`;
    });
  },
};

/**
 * The two siblings that an import connects, in the deepest directory that contains both files. A subdirectory is one
 * sibling, and the files that lie directly in that directory are together another, written `directory/*`.
 */
function siblingsOf(from, to) {
  const depth = [...from, '*'].findIndex((name, index) => name !== (to[index] ?? '*'));
  return depth < 0 ? [] : [from, to].map((directory) => [...directory, '*'].slice(0, depth + 1).join('/'));
}

/** For each sibling, the siblings that it imports. The linter sees one file at a time, so this reads them all. */
function readImportGraph() {
  const graph = new Map();
  for (const name of readdirSync(SOURCE, { recursive: true }).filter((name) => name.endsWith('.ts'))) {
    const file = join(SOURCE, name);
    for (const [, path] of readFileSync(file, 'utf8').matchAll(/(?:from |import\(?\s*)'(\.[^']*\.ts)'/g)) {
      const [from, to] = siblingsOf(directoryOf(file), directoryOf(resolve(dirname(file), path)));
      if (from) graph.set(from, (graph.get(from) ?? new Set()).add(to));
    }
  }
  return graph;
}

/** The shortest chain of imports from `start` to `goal`, if there is one. */
function findPath(graph, start, goal) {
  const paths = new Map([[start, [start]]]);
  for (const [sibling, path] of paths) {
    for (const next of graph.get(sibling) ?? []) if (!paths.has(next)) paths.set(next, [...path, next]);
  }
  return paths.get(goal);
}

let graph;

/** No two directories import each other, directly or through others, at any depth. Imports of types count. */
const noCycle = {
  create: (context) =>
    onImports(context, (...directories) => {
      const [from, to] = siblingsOf(...directories);
      const back = from && findPath((graph ??= readImportGraph()), to, from);
      if (back) return `These directories import each other: ${[from, ...back].join(' → ')}.`;
    }),
};

export default { meta: { name: 'layers' }, rules: { allowed, 'no-cycle': noCycle } };
