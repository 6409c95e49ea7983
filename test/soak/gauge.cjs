// Loaded into the daemon under test. Memory that only waits for the garbage collector would hide a leak, or fake one.
const { readdirSync, writeFileSync } = require('node:fs');

process.on('SIGUSR2', () => {
  globalThis.gc();
  // Buffers are given back a moment after the collection.
  setTimeout(() => {
    globalThis.gc();
    const { heapUsed, external, rss } = process.memoryUsage();
    const megabytes = (bytes) => Math.round(bytes / 1e5) / 10;
    const files = readdirSync('/proc/self/fd').length;
    const figures = { live: megabytes(heapUsed + external), resident: megabytes(rss), files };
    writeFileSync(process.env.SOAK_GAUGE, JSON.stringify(figures));
  }, 100);
});
