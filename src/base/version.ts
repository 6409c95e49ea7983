import manifest from '../../package.json' with { type: 'json' };

export const VERSION: string = manifest.version;

/** The directory of the build, whether this file runs from there or from src/. */
export const DIST_DIRECTORY = import.meta.dirname.replace(/\/src\/base$/, '/dist');
