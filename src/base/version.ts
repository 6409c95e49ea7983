import manifest from '../../package.json' with { type: 'json' };

export const VERSION: string = manifest.version;

/** The build's folder, whether this file runs from there or from src/. */
export const DIST_DIRECTORY = import.meta.dirname.replace(/\/src\/base$/, '/dist');
