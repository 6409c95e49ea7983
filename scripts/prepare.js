// What npm runs in a checkout: at `npm ci`, before it packs, and when it installs from a git URL.
const { npm_config_global: global, npm_config_location: location, _PACOTE_NO_PREPARE_: cloned } = process.env;

// npm hands --global on to its own installation in the clone. That then fetches no build tools, and replaces the
// package's directory with a link to the clone, which is about to be deleted.
if (cloned && (global === 'true' || location === 'global')) {
  const [url] = cloned.split('\n');
  console.error(`npm can't build a git URL with --global. Run: npm install --global "./$(npm pack --silent '${url}')"`);
  process.exit(1);
}
await import('./build.js');
