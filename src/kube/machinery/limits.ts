const MiB = 1024 * 1024;

export const MAX_FILE_BYTES = 64 * MiB;

/** One YAML document, which may be a `List` of many objects. */
export const MAX_DOCUMENT_LENGTH = 16 * MiB;

/** In one document. They bound how many values it can have, which is what parsing needs memory for. */
export const MAX_LINES_AND_COMMAS = 1_000_000;

/** The API server takes no larger request. */
export const MAX_OBJECT_BYTES = 3 * MiB;

/** All of an object's annotations together. */
export const MAX_ANNOTATIONS_BYTES = 256 * 1024;

export const MAX_DEPTH = 200;

/** What aliases may add to a file, in characters, beyond four times its own length. */
export const MAX_ALIAS_EXPANSION = 4 * MiB;

/** For one object. Nobody reads further, and each fault costs a search for a hint. */
export const MAX_ERRORS = 1000;

export function formatMebibytes(bytes: number): string {
  return `${bytes / MiB} MiB`;
}
