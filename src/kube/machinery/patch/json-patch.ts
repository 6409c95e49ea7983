import jsonPatch, { type Operation } from 'fast-json-patch';
import { errorMessage, LxpodError } from '../../../base/errors.ts';
import { isObject, withBigintsHidden } from '../../../base/json.ts';
import { formatMebibytes, MAX_OBJECT_BYTES } from '../limits.ts';

const MAX_OPERATIONS = 10_000;
const OPERATIONS: readonly unknown[] = ['add', 'remove', 'replace', 'move', 'copy', 'test'];

interface PatchOptions {
  /** Whether `replace` sets a key that its map lacks. kube-apiserver allows that, and webhooks rely on it. */
  readonly replaceMayAdd?: boolean;
}

/** Applies a JSON Patch (RFC 6902) to a copy of `target`. Throws `invalid` at the first operation that fails. */
export function applyJsonPatch(target: unknown, operations: readonly unknown[], options: PatchOptions = {}): unknown {
  if (operations.length > MAX_OPERATIONS)
    throw new LxpodError('invalid', `a JSON patch may have ${MAX_OPERATIONS} operations at most`);
  return withBigintsHidden({ target, operations }, (copy) => applyInPlace(copy.target, copy.operations, options));
}

function applyInPlace(target: unknown, operations: readonly unknown[], { replaceMayAdd }: PatchOptions): unknown {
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
      const op =
        replaceMayAdd && operation.op === 'replace' && isInMap(document, operation.path) ? 'add' : operation.op;
      document = jsonPatch.applyOperation(document, { ...operation, op } as Operation, true).newDocument;
    } catch (cause) {
      // The other lines of the library's message hold the whole document, which may be a Secret.
      const [reason] = errorMessage(cause).split('\n');
      throw new LxpodError('invalid', `operation ${at} of the JSON patch failed: ${reason}`, { cause });
    }
  }
  return document;
}

function isInMap(document: unknown, path: unknown): boolean {
  return typeof path === 'string' && isObject(jsonPatch.getValueByPointer(document, path.replace(/\/[^/]*$/, '')));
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
