import jsonPatch, { type Operation } from 'fast-json-patch';
import { errorMessage, LxpodError } from '../../../base/errors.ts';
import { getOwn, isObject, type JsonObject, withBigintsHidden } from '../../../base/json.ts';
import { formatMebibytes, MAX_OBJECT_BYTES } from '../limits.ts';

const MAX_OPERATIONS = 10_000;
const OPERATIONS: readonly unknown[] = ['add', 'remove', 'replace', 'move', 'copy', 'test'];

interface PatchOptions {
  /** Whether to keep to the RFC, without the liberties that kube-apiserver allows and that its clients rely on. */
  readonly isStrict?: boolean;
}

/** Applies a JSON Patch (RFC 6902) to a copy of `target`. Throws `invalid` at the first operation that fails. */
export function applyJsonPatch(target: unknown, operations: readonly unknown[], options: PatchOptions = {}): unknown {
  if (operations.length > MAX_OPERATIONS)
    throw new LxpodError('invalid', `a JSON patch may have ${MAX_OPERATIONS} operations at most`);
  return withBigintsHidden({ target, operations }, (copy) => applyInPlace(copy.target, copy.operations, options));
}

function applyInPlace(target: unknown, operations: readonly unknown[], { isStrict }: PatchOptions): unknown {
  let document = target;
  let copied = 0;
  for (const [at, sent] of operations.entries()) {
    try {
      if (!isObject(sent) || !OPERATIONS.includes(sent.op))
        throw new Error(`op must be one of ${OPERATIONS.join(', ')}`);
      const operation = (isStrict ? sent : toStrict(document, sent)) as Operation | undefined;
      if (!operation) continue;
      // Each copy can double the document, so a few dozen of them could exhaust memory.
      if (operation.op === 'copy')
        copied += JSON.stringify(jsonPatch.getValueByPointer(document, operation.from) ?? '').length;
      if (copied > MAX_OBJECT_BYTES)
        throw new Error(`the copies add up to more than ${formatMebibytes(MAX_OBJECT_BYTES)}`);
      document = jsonPatch.applyOperation(document, operation, true).newDocument;
    } catch (cause) {
      // The other lines of the library's message hold the whole document, which may be a Secret.
      const [reason] = errorMessage(cause).split('\n');
      throw new LxpodError('invalid', `operation ${at} of the JSON patch failed: ${reason}`, { cause });
    }
  }
  return document;
}

/**
 * In kube-apiserver, a negative index counts from the end, a missing value is null, and a key that its map lacks can be
 * replaced, or tested for null. Returns the RFC's operation with the same effect, or nothing for such a test.
 */
function toStrict(document: unknown, operation: JsonObject): JsonObject | undefined {
  const { op, value = null } = operation;
  // A move within a list inserts after it has removed, so its target counts from the end of a list of the same length.
  const source = locate(document, operation.from, () => false);
  const target = locate(document, operation.path, (list) =>
    op === 'move' ? list !== source.parent : op === 'add' || op === 'copy',
  );
  const isMissingKey = isObject(target.parent) && target.value === undefined;
  if (isMissingKey && op === 'test' && value === null) return undefined;
  return { op: isMissingKey && op === 'replace' ? 'add' : op, from: source.path, path: target.path, value };
}

/** Follows a pointer, and returns it without negative indexes. `isInsertion` is asked about the list at its end. */
function locate(
  document: unknown,
  pointer: unknown,
  isInsertion: (list: unknown) => boolean,
): { path: unknown; parent?: unknown; value?: unknown } {
  if (typeof pointer !== 'string' || !pointer.startsWith('/')) return { path: pointer };
  const steps = pointer.split('/').slice(1);
  let found: { path: string; parent?: unknown; value: unknown } = { path: '', value: document };
  for (const [at, spelled] of steps.entries()) {
    const parent = found.value;
    const { step, value } = followStep(parent, spelled, at === steps.length - 1 && isInsertion(parent));
    found = { path: `${found.path}/${step}`, parent, value };
  }
  return found;
}

/** Returns one step of a pointer, with a negative index counted from the end, and the value that it leads to. */
export function followStep(parent: unknown, spelled: string, isInsertion: boolean): { step: string; value: unknown } {
  const isFromEnd = Array.isArray(parent) && /^-\d+$/.test(spelled);
  const step = isFromEnd ? String(parent.length + Number(isInsertion) + Number(spelled)) : spelled;
  const key = jsonPatch.unescapePathComponent(step);
  return { step, value: typeof parent === 'object' && parent !== null ? getOwn(parent as JsonObject, key) : undefined };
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
