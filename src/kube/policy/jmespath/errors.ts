/** An expression that has no value for this input. Unlike a limit or a failed lookup, Kyverno forgives it in places. */
export class ExpressionError extends Error {}

/** A path that names a key which its map lacks. */
export class MissingKeyError extends ExpressionError {}
