// Kubernetes holds a JSON number as an int64 if it is one, and otherwise as a float64. Here, an integer of 64 bits that
// a `number` can't hold exactly is a `bigint`, and every other number is a `number`. Each value thus has one form, so
// `===` and `isDeepStrictEqual` compare exactly, as do `<` and `>`. Arithmetic must convert its operands first.

/** A JSON number, in the one form that its value has. */
export type JsonNumber = number | bigint;

export function isNumber(value: unknown): value is JsonNumber {
  return typeof value === 'number' || typeof value === 'bigint';
}

/** Whether a value is an integer of at most 64 bits. */
export function isInt64(value: unknown): value is JsonNumber {
  return typeof value === 'bigint' ? BigInt.asIntN(64, value) === value : Number.isSafeInteger(value);
}

/** An integer as a JSON number. Beyond 64 bits, that is the nearest float, as in kube-apiserver. */
export function fromInteger(value: bigint): JsonNumber {
  const rounded = Number(value);
  return Number.isSafeInteger(rounded) || BigInt.asIntN(64, value) !== value ? rounded : value;
}

/** A float as a JSON number. One such as 1e18 is written in JSON with digits alone, and so is read back as an integer. */
export function fromFloat(value: number): JsonNumber {
  const size = Math.abs(value);
  return size > Number.MAX_SAFE_INTEGER && size < 2 ** 63 ? BigInt(String(value)) : value;
}

/** The number that a decimal literal, such as `-12` or `1.5e3`, stands for. */
export function fromDecimal(literal: string): JsonNumber {
  const rounded = Number(literal);
  if (!(Math.abs(rounded) > Number.MAX_SAFE_INTEGER && Math.abs(rounded) <= 2 ** 63)) return rounded;
  const [, digits] = /^([+-]?\d+)(?:\.0*)?$/.exec(literal) ?? [];
  return digits ? fromInteger(BigInt(digits)) : fromFloat(rounded);
}
