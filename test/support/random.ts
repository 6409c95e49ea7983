import { createHash } from 'node:crypto';

/** The same seed and name always give the same sequence, whatever other generators are used meanwhile. */
export function randomFor(seed, name) {
  let drawn = 0;
  const fraction = () => createHash('sha256').update(`${seed} ${name} ${drawn++}`).digest().readUInt32BE() / 2 ** 32;
  const below = (end) => Math.floor(fraction() * end);
  return { below, pick: (items) => items[below(items.length)] };
}
