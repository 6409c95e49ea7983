// The policy engine is synchronous, and a conversion webhook is not. So an evaluation notes the conversions that it
// lacks, and is repeated once they have been made. An evaluation that needs no webhook runs once.
import { LxpodError } from '../../../base/errors.ts';
import { stringifyJson } from '../../../base/json.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { convertByWebhook } from '../../registry/conversion.ts';
import type { Kind } from '../../registry/kinds.ts';
import { toVersion } from '../../registry/operation.ts';

/** Each round may need what the one before has converted, as when a mutated object is converted back. */
const MAX_ROUNDS = 10;

interface Evaluation {
  /** By `keyOf`, because each round makes its own copies of the objects. */
  readonly known: Map<string, KubeObject | Error>;
  readonly missing: Map<Kind, Map<string, KubeObject>>;
}

let current: Evaluation | undefined;

const keyOf = (kind: Kind, object: KubeObject): string => kind.apiVersion + stringifyJson(object);

/** Runs `evaluate`, which must have no side effects, until `convert` has had all that it was asked for. */
export async function withConversions<T>(evaluate: () => T): Promise<T> {
  const known: Evaluation['known'] = new Map();
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const missing: Evaluation['missing'] = new Map();
    current = { known, missing };
    try {
      const result = evaluate();
      if (missing.size === 0) return result;
    } finally {
      current = undefined;
    }
    for (const [kind, objects] of missing) {
      const converted = await convertByWebhook(kind, [...objects.values()]).catch((error: Error) => error);
      for (const [index, key] of [...objects.keys()].entries())
        known.set(key, converted instanceof Error ? converted : (converted[index] ?? {}));
    }
  }
  throw new LxpodError('unavailable', `the policies still need conversions after ${MAX_ROUNDS} calls of a webhook`);
}

/** Like `toVersion`, with the kind's webhook. If the call has failed, so does the rule that needs its result. */
export function convert(kind: Kind, object: KubeObject): KubeObject {
  if (!current || !kind.strategy.converter || object.apiVersion === kind.apiVersion) return toVersion(kind, object);
  const key = keyOf(kind, object);
  const known = current.known.get(key);
  if (known instanceof Error) throw known;
  if (!known) current.missing.set(kind, (current.missing.get(kind) ?? new Map<string, KubeObject>()).set(key, object));
  return known ?? toVersion(kind, object);
}
