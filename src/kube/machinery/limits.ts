const MiB = 1024 * 1024;

export const MAX_FILE_BYTES = 64 * MiB;

/** The limit for one YAML document, which may be a `List` of many objects. */
export const MAX_DOCUMENT_LENGTH = 16 * MiB;

/** The limit for one document. It bounds the number of values, and so the memory that parsing needs. */
export const MAX_LINES_AND_COMMAS = 1_000_000;

/** The API server's limit for a request body. */
export const MAX_OBJECT_BYTES = 3 * MiB;

/** The limit for all of an object's annotations together. */
export const MAX_ANNOTATIONS_BYTES = 256 * 1024;

export const MAX_DEPTH = 200;

/** The characters that YAML aliases may add to a file, in addition to four times the file's length. */
export const MAX_ALIAS_EXPANSION = 4 * MiB;

/** The limit for one object. More errors would be of no use, and each costs a search for a hint. */
export const MAX_ERRORS = 1000;

export function formatMebibytes(bytes: number): string {
  return `${bytes / MiB} MiB`;
}
