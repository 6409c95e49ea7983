// The small system image, in the test host's engine.
import { buildSmallSystem } from '../../support/small-system.ts';
import { CLIENT, run, scratchDirectory } from './host.ts';

export const SMALL_SYSTEM = 'local/small';

export function packSmallSystem(options) {
  return { file: buildSmallSystem(scratchDirectory(), options) };
}

/** Imports the image into the engine. Returns its file, and a function that removes the image again. */
export function importSmallSystem(options) {
  const { file } = packSmallSystem(options);
  run(CLIENT, 'image', 'import', file, '--alias', 'small');
  return { file, remove: () => run(CLIENT, 'image', 'delete', 'small') };
}
