// The manual's links, and the paths that it names, must lead somewhere.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';

const CHECKOUT = join(import.meta.dirname, '../..');
const PAGES = [
  ...readdirSync(CHECKOUT),
  ...readdirSync(`${CHECKOUT}/docs`, { recursive: true }).map((name) => `docs/${name}`),
].filter((name) => name.endsWith('.md'));

const proseOf = (page) => readFileSync(join(CHECKOUT, page), 'utf8').replace(/^```.*?^```/gms, '');
const matches = (page, pattern) => [...proseOf(page).matchAll(pattern)].map(([, text]) => text);
const anchorOf = (heading) =>
  heading
    .toLowerCase()
    .replace(/[^\w -]/g, '')
    .replaceAll(' ', '-');

/** The page's links within the checkout, each as a path from the checkout and an anchor. */
const linksOf = (page) =>
  matches(page, /\]\((?!\w+:)([^)\s]+)\)/g).map((link) => {
    const [path, anchor] = link.split('#');
    return { path: path ? join(dirname(page), path) : page, anchor };
  });

const exists = (path) => existsSync(join(CHECKOUT, path));
const resolves = ({ path, anchor }) =>
  exists(path) &&
  (!anchor ||
    matches(path, /^#+ (.*)/gm)
      .map(anchorOf)
      .includes(anchor));

test.each(PAGES)('%s has no broken link, and names no missing file', (page) => {
  expect(linksOf(page).filter((link) => !resolves(link))).toEqual([]);
  const paths = matches(page, /`((?:src|test|native|scripts|bench|examples|packaging)\/[\w./-]*)`/g);
  expect(paths.filter((path) => !exists(path) && !path.includes('NAME'))).toEqual([]);
});

test('every page of the manual is linked from the README or from the architecture page', () => {
  const linked = ['README.md', 'docs/internals/architecture.md'].flatMap(linksOf).map(({ path }) => path);
  expect(PAGES.filter((page) => page !== 'README.md' && !linked.includes(page))).toEqual([]);
});
