import { readFileSync } from 'node:fs';

const ENGINES = [
  { name: 'Incus', colour: '#1f6fb2' },
  { name: 'LXD', colour: '#d9822b' },
];
const [LEFT, TOP, FULL, ROW, BAR] = [290, 36, 400, 38, 14];

/** Draws the first table of the page on speed, so that its figures are written down once. */
export function generateChart() {
  const [table] = /^(\|.*\n)+/m.exec(readFileSync('docs/internals/speed.md', 'utf8'));
  const rows = table
    .trim()
    .split('\n')
    .slice(2)
    .map((line) => ({
      title: line.split('|')[1].trim().replaceAll('`', ''),
      ratios: [...line.matchAll(/([\d.]+)×/g)].map(([, ratio]) => Number(ratio)),
    }));

  const text = (x, y, words, more = '') => `<text x="${x}" y="${y}" ${more}>${words}</text>`;
  const bars = rows.flatMap(({ title, ratios }, row) => [
    text(LEFT - 8, TOP + row * ROW + BAR + 4, title, 'text-anchor="end"'),
    ...ENGINES.flatMap(({ name, colour }, place) => {
      const [y, width] = [TOP + row * ROW + place * BAR, Math.round(ratios[place] * FULL)];
      return [
        `<rect x="${LEFT}" y="${y}" width="${width}" height="${BAR - 1}" fill="${colour}"/>`,
        text(LEFT + width + 5, y + BAR - 3, name, 'font-size="11"'),
      ];
    }),
  ]);
  const [width, height] = [LEFT + FULL + 60, TOP + rows.length * ROW];
  const parts = [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" font-family="sans-serif" font-size="13">`,
    '<rect width="100%" height="100%" fill="white"/>',
    ...[0.5, 1].flatMap((share) => [
      `<path d="M${LEFT + share * FULL} ${TOP - 8}V${height}" stroke="#888" stroke-dasharray="3"/>`,
      text(LEFT + share * FULL, TOP - 14, share === 1 ? 'containerd' : 'half', 'text-anchor="middle"'),
    ]),
    ...bars,
    '</svg>',
  ];
  return { 'docs/internals/speed.gen.svg': `${parts.join('\n')}\n` };
}
