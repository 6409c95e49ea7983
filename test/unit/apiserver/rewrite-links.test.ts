import { buffer } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { rewriteLinks } from '../../../src/apiserver/remote/rewrite-links.ts';
import { randomFor } from '../../support/random.ts';

const rewrite = async (chunks) =>
  (
    await buffer(
      rewriteLinks(
        chunks.map((chunk) => Buffer.from(chunk, 'latin1')),
        (link) => `/proxy${link}`,
      ),
    )
  ).toString('latin1');

/** `@` marks where the prefix belongs. */
const FRAGMENTS = [
  '<a href="@/a?b&amp;c">',
  "<IMG alt='src=/no' SRC='@/b' />",
  '<form action=@/c method=post>',
  '<video poster = "@/d"\n src="@/e" controls>',
  '<div href="/no">',
  '<a href>',
  '<!-- <a href="/no"> -->',
  `<script src="@/f">write('<a href="/no">')</script>`,
  '<textarea><a href="/no"></textarea>',
  '<!DOCTYPE html>',
  '</a>',
  'caf\xe9 \xff 1 < 2 href="/no"',
];

test('only the links change, wherever the page is split', async () => {
  const random = randomFor(1, 'pages');
  for (let round = 0; round < 200; round++) {
    const marked = Array.from({ length: 8 }, () => random.pick(FRAGMENTS)).join('');
    const chunks = marked.replaceAll('@', '').match(new RegExp(`.{1,${1 + random.below(40)}}`, 'gs'));
    expect(await rewrite(chunks)).toBe(marked.replaceAll('@', '/proxy'));
  }
});

test('a tag that never ends is not held in memory, and a link after a huge one is still found', async () => {
  const chunks = ['<img src="/', ...Array(8).fill('x'.repeat(60_000))];
  const sizes = [];
  for await (const part of rewriteLinks(
    chunks.map((chunk) => Buffer.from(chunk)),
    String,
  ))
    sizes.push(part.length);
  expect(Math.max(...sizes)).toBeLessThanOrEqual(64 * 1024);
  expect(await rewrite([...chunks, '"><a href="/a">'])).toBe(`${chunks.join('')}"><a href="/proxy/a">`);
});
