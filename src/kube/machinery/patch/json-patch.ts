import jsonPatch, { type Operation } from 'fast-json-patch';
import { errorMessage, LxpodError } from '../../../base/errors.ts';
import { isObject, withBigintsHidden } from '../../../base/json.ts';
import { formatMebibytes, MAX_OBJECT_BYTES } from '../limits.ts';

const MAX_OPERATIONS = 10_000;
const OPERATIONS: readonly unknown[] = ['add', 'remove', 'replace', 'move', 'copy', 'test'];

/** Applies a JSON Patch (RFC 6902) to a copy of `target`. Throws `invalid` at the first operation that fails. */
export function applyJsonPatch(target: unknown, operations: readonly unknown[]): unknown {
  if (operations.length > MAX_OPERATIONS)
    throw new LxpodError('invalid', `a JSON patch may have ${MAX_OPERATIONS} operations at most`);
  return withBigintsHidden({ target, operations }, (copy) => applyInPlace(copy.target, copy.operations));
}

function applyInPlace(target: unknown, operations: readonly unknown[]): unknown {
  let document = target;
  let copied = 0;
  for (const [at, operation] of operations.entries()) {
    try {
      if (!isObject(operation) || !OPERATIONS.includes(operation.op))
        throw new Error(`op must be one of ${OPERATIONS.join(', ')}`);
      // Each copy can double the document, so a few dozen of them could exhaust memory.
      if (operation.op === 'copy')
        copied += JSON.stringify(jsonPatch.getValueByPointer(document, String(operation.from)) ?? '').length;
      if (copied > MAX_OBJECT_BYTES)
        throw new Error(`the copies add up to more than ${formatMebibytes(MAX_OBJECT_BYTES)}`);
      document = jsonPatch.applyOperation(document, operation as unknown as Operation, true).newDocument;
    } catch (cause) {
      // The other lines of the library's message hold the whole document, which may be a Secret.
      const [reason] = errorMessage(cause).split('\n');
      throw new LxpodError('invalid', `operation ${at} of the JSON patch failed: ${reason}`, { cause });
    }
  }
  return document;
}

/** Applies a JSON Merge Patch (RFC 7386) to a copy: maps merge, null removes a key, and other values replace. */
export function applyMergePatch(target: unknown, patch: unknown): unknown {
  if (!isObject(patch)) return patch;
  const result = new Map(isObject(target) ? Object.entries(target) : []);
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) result.delete(key);
    else result.set(key, applyMergePatch(result.get(key), value));
  }
  return Object.fromEntries(result);
}
