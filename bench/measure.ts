// What the benchmarks share: contenders take turns, so that a noisy moment hits all of them alike.
import { readFileSync } from 'node:fs';
import { cpus, loadavg, release } from 'node:os';

/** The milliseconds that `work` takes. */
export async function timed(work) {
  const begun = performance.now();
  await work();
  return performance.now() - begun;
}

/** The median and the quartiles. */
export function summarize(samples) {
  const sorted = samples.toSorted((a, b) => a - b);
  const at = (share) => {
    const place = share * (sorted.length - 1);
    return sorted[Math.floor(place)] + (place % 1) * (sorted[Math.ceil(place)] - sorted[Math.floor(place)]);
  };
  return { median: at(0.5), low: at(0.25), high: at(0.75), count: sorted.length };
}

/** Takes functions by name, each of which returns one sample, and returns their summaries by name. */
export async function measureInterleaved(contenders, { rounds = 15, warmUps = 1 } = {}) {
  const entries = Object.entries(contenders).map(([name, sample]) => ({ name, sample, samples: [] }));
  for (let round = -warmUps; round < Number(process.env.ROUNDS ?? rounds); round++) {
    // Vary the order, so that one contender's background cleanup doesn't always slow down the same neighbour.
    for (const { sample, samples } of round % 2 ? entries.toReversed() : entries) {
      const value = await sample();
      if (round >= 0) samples.push(value);
    }
  }
  return Object.fromEntries(entries.map(({ name, samples }) => [name, summarize(samples)]));
}

/** Prints summaries with each median's ratio to that of the one named `against`. */
export function report(title, summaries, { against, unit = 'ms' }) {
  const width = Math.max(...Object.keys(summaries).map((name) => name.length));
  const number = (value) => value.toFixed(value < 10 ? 2 : value < 100 ? 1 : 0);
  console.log(`\n${title}`);
  for (const [name, { median, low, high, count }] of Object.entries(summaries)) {
    const ratio = `${(median / summaries[against].median).toFixed(2)}x`;
    const spread = `quartiles ${number(low)} to ${number(high)}, n=${count}`;
    console.log(`  ${name.padEnd(width)}  ${number(median).padStart(7)} ${unit}  ${ratio}  (${spread})`);
  }
}

/** Samples each of the contenders, which have a `name`, and reports them against the first. */
export async function compare(title, contenders, sample, options) {
  const samplers = contenders.map((contender) => [contender.name, () => sample(contender)]);
  report(title, await measureInterleaved(Object.fromEntries(samplers), options), {
    against: contenders[0].name,
    unit: options?.unit,
  });
}

/** RSS counts every page that a process maps, PSS a share of those that others map too, and USS only its own. */
export function memoryOf(pid) {
  const text = readFileSync(`/proc/${pid}/smaps_rollup`, 'utf8');
  const megabytes = (...names) =>
    (names.reduce((sum, name) => sum + Number(new RegExp(`^${name}: +(\\d+)`, 'm').exec(text)[1]), 0) * 1024) / 1e6;
  return { RSS: megabytes('Rss'), PSS: megabytes('Pss'), USS: megabytes('Private_Clean', 'Private_Dirty') };
}

export function describeMemory(pid) {
  return Object.entries(memoryOf(pid))
    .map(([name, size]) => `${size.toFixed(0)} MB ${name}`)
    .join(', ');
}

export function describeMachine() {
  const engine = process.env.LXPOD_ENGINE ?? 'no engine';
  return `${cpus().length} x ${cpus()[0].model}, Linux ${release()}, Node.js ${process.version}, ${engine}, load ${loadavg()[0]}`;
}
