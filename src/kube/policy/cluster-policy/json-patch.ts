import { LxpodError, errorMessage } from '../../../base/errors.ts';
import { isObject, type JsonObject, getOwn, formatValue } from '../../../base/json.ts';
import { applyJsonPatch } from '../../machinery/patch/json-patch.ts';
import type { Budget } from '../engine/limits.ts';
import { parseYamlText } from '../jmespath/strings.ts';

type Operation = JsonObject & { op: string; path: string };

const OPERATIONS: readonly unknown[] = ['add', 'remove', 'replace', 'move', 'copy', 'test'];

/** Parses the YAML or JSON of a `patchesJson6902`. */
export function parseOperations(text: string): Operation[] {
  let operations: unknown;
  try {
    operations = parseYamlText(text);
  } catch (cause) {
    throw new LxpodError('invalid', `the patch is not valid YAML: ${errorMessage(cause)}`, { cause });
  }
  if (!Array.isArray(operations)) throw new LxpodError('invalid', 'the patch must be a list of operations');
  for (const each of operations as unknown[]) {
    const { op, path } = isObject(each) ? each : ({} as JsonObject);
    if (OPERATIONS.includes(op) && typeof path === 'string' && /^(?:\/|$)/.test(path)) continue;
    throw new LxpodError(
      'invalid',
      `${formatValue(each)} needs a path that starts with /, and an op out of ${OPERATIONS.join(', ')}`,
    );
  }
  return operations as Operation[];
}

/**
 * Applies an RFC 6902 patch with Kyverno's extensions: a negative index counts from the end, removing a missing path is
 * not an error, and `add` creates missing parents.
 */
export function applyKyvernoJsonPatch(object: unknown, operations: readonly Operation[], budget: Budget): unknown {
  return operations.reduce((document, operation) => {
    budget.spendOn(document);
    return applyJsonPatch(document, toStrictOperations(document, operation));
  }, object);
}

/** Translates one of Kyverno's operations to standard RFC 6902 operations. */
function toStrictOperations(document: unknown, operation: Operation): JsonObject[] {
  const { op } = operation;
  const steps = operation.path.split('/').slice(1);
  const parents: JsonObject[] = [];
  let [path, value] = ['', document];
  for (const [at, spelled] of steps.entries()) {
    const next = steps[at + 1];
    const isInsertion = op === 'add' && next === undefined;
    const fromEnd = Array.isArray(value) && /^-\d+$/.test(spelled) ? value.length + Number(isInsertion) : undefined;
    const step = fromEnd === undefined ? spelled : String(fromEnd + Number(spelled));
    path += `/${step}`;
    const key = step.replaceAll('~1', '/').replaceAll('~0', '~');
    value = typeof value === 'object' && value !== null ? getOwn(value as JsonObject, key) : undefined;
    if (op === 'remove' && value === undefined) return [];
    if (op === 'add' && next !== undefined && value == null) {
      value = /^(?:-|-?\d+)$/.test(next) ? [] : {};
      parents.push({ op, path, value });
    }
  }
  return [...parents, { value: null, ...operation, path }];
}
