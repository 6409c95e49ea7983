/** A key of a map, or an index of a list. */
export type PathSegment = string | number;

/**
 * The API server's kinds of field error. It reports each as the cause `FieldValue` + type, in a 422.
 * `Unknown` and `Malformed` are for an object that it can't decode, which is a 400.
 */
export type FieldErrorType =
  | 'Required'
  | 'Invalid'
  | 'TypeInvalid'
  | 'NotSupported'
  | 'NotFound'
  | 'Duplicate'
  | 'Forbidden'
  | 'TooLong'
  | 'TooMany'
  | 'Unknown'
  | 'Malformed';

/** One thing that is wrong with an object. */
export interface FieldError {
  type: FieldErrorType;
  /** The field as the API server spells it, such as `spec.containers[0].resources.limits[cpu]`. */
  field: string;
  /** The way to the value in the object. The server's spelling is often not one. */
  path: PathSegment[];
  /** What follows the field in the server's form, such as `Invalid value: -1: must be 0 or more`. */
  message: string;
  hint?: string;
}

/** Faults on one line, as the API server lists them. */
export function formatFieldErrors(errors: readonly FieldError[]): string {
  return errors.map(({ field, message }) => (field ? `${field}: ${message}` : message)).join(', ');
}
