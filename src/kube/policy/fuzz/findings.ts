import { isDeepStrictEqual } from 'node:util';
import { formatValue, type JsonObject, stringifyJson } from '../../../base/json.ts';
import { formatPath } from '../../machinery/field.ts';
import { CEL_ERROR } from '../cluster-policy/validate.ts';
import { type PolicyResult, ruleName } from '../engine/engine.ts';
import { pathsIn, valueAt, withValue } from '../engine/paths.ts';
import type { AnyObject, Policy } from '../engine/types.ts';
import { checkPod, type Standard } from '../pod-security/standard.ts';
import type { Edit } from './edits.ts';
import { applyEdit, findDenial, type Harness, isAdmitted, originalRuleName, type Trial } from './harness.ts';
import { listMoves, type Move, withPlainContainers } from './pods.ts';

type FindingType = 'moved' | 'standard' | 'invalid-mutation' | 'unstable-mutation' | 'error' | 'never-fires';

interface RuleId {
  policy: Policy;
  rule: string;
}

export interface Finding {
  type: FindingType;
  message: string;
  /** The smallest object found that still shows the finding. */
  object: AnyObject;
  /** For `moved`: an object with the same content in the place where it is denied. */
  refused?: AnyObject;
  /** The rule responsible, if it is known. */
  culprit: RuleId | undefined;
}

/** A defect that one object shows. Symptoms with the same key belong to the same finding. */
type Symptom = Omit<Finding, 'object'> & { key: string };

const idOf = (result: PolicyResult): RuleId => ({ policy: result.policy, rule: originalRuleName(result) });
const nameOf = (result: PolicyResult): string => ruleName(idOf(result));
const isError = ({ status, properties }: PolicyResult): boolean =>
  status === 'error' || properties?.[CEL_ERROR] !== undefined;

/** Inspects each trial for defects in the policies, and keeps one minimized example of each. */
export class Findings {
  readonly #found = new Map<string, Finding>();
  readonly #tried = new Map<string, number>();
  /** For each Pod Security control, a rule that enforces it on some Pods. */
  readonly #enforcingRules = new Map<string, RuleId>();
  readonly #harness: Harness;
  readonly #standard: Standard | undefined;

  constructor(harness: Harness, standard: Standard | undefined) {
    this.#harness = harness;
    this.#standard = standard;
  }

  get all(): Finding[] {
    return [...this.#found].map(([key, finding]) => ({
      ...finding,
      culprit: finding.culprit ?? this.#enforcingRules.get(key),
    }));
  }

  inspect(trial: Trial): void {
    for (const symptom of this.#symptoms(trial)) {
      if (this.#found.has(symptom.key)) continue;
      const shownBy = (object: AnyObject): Symptom | undefined =>
        this.#symptoms(this.#harness.run(object)).find(({ key }) => key === symptom.key);
      const shows = (object: AnyObject): boolean => shownBy(object) !== undefined;
      const object = shrink(withPlainContainers(trial.object).find(shows) ?? trial.object, shows);
      const { key, ...finding } = shownBy(object) ?? symptom;
      this.#found.set(key, { ...finding, object });
    }
  }

  #symptoms(trial: Trial | undefined): Symptom[] {
    if (!trial) return [];
    const errors = trial.violations.filter(isError).map((result): Symptom => {
      const message = `${nameOf(result)} fails with an error: ${result.message}`;
      return { key: `error ${nameOf(result)}`, type: 'error', message, culprit: idOf(result) };
    });
    return [...errors, ...this.#mutationSymptoms(trial), ...this.#breaches(trial)];
  }

  #mutationSymptoms({ result, resource }: Trial): Symptom[] {
    const lastMutation = (results: readonly PolicyResult[]): PolicyResult | undefined =>
      results.findLast(({ patched, phase }) => patched && phase === 'mutate');
    const [first, [error]] = [lastMutation(result.results), result.errors];
    if (!first) return [];
    if (error) {
      const message = `after ${nameOf(first)}, the object is invalid: ${error.field}: ${error.message}`;
      return [{ key: `invalid ${nameOf(first)}`, type: 'invalid-mutation', message, culprit: idOf(first) }];
    }
    const again = this.#harness.runValid(result.object, resource).result;
    const second = lastMutation(again.results);
    if (!second || isDeepStrictEqual(again.object, result.object)) return [];
    const message = `${nameOf(second)} changes the object again when it is repeated`;
    return [{ key: `unstable ${nameOf(second)}`, type: 'unstable-mutation', message, culprit: idOf(second) }];
  }

  #breaches(trial: Trial): Symptom[] {
    if (!this.#standard || trial.object.kind !== 'Pod') return [];
    const { level } = this.#standard;
    const violations = checkPod(trial.result.object, this.#standard);
    const [denial, [only, other]] = [findDenial(trial), violations];
    if (denial && only && !other && !this.#enforcingRules.has(only.control))
      this.#enforcingRules.set(only.control, idOf(denial));
    if (!isAdmitted(trial)) return [];
    return violations.map(({ control, detail }) => {
      const message = `the policies admit a Pod that the ${level} standard refuses (${control}): ${detail}`;
      return { key: control, type: 'standard', message, culprit: undefined };
    });
  }

  /**
   * `edit` turned the admitted object `good` into the denied object `bad`. Checks that the same content is denied in
   * every other place.
   */
  inspectMoves(good: Trial, bad: Trial, edit: Edit): void {
    const denial = findDenial(bad);
    if (!denial) return;
    // Unless the policy tests this field, it denied the token volume, which no template has and so can't be moved.
    const field = 'automountServiceAccountToken';
    if (edit.path.at(-1) === field && !stringifyJson(denial.policy.source).includes(field)) return;
    const [name, path, culprit] = [nameOf(denial), formatPath(edit.path), idOf(denial)];
    const attempt = `${name} ${path}`;
    const count = this.#tried.get(attempt) ?? 0;
    this.#tried.set(attempt, count + 1);
    for (const move of listMoves({ good: good.object, bad: bad.object, path: edit.path })) {
      const key = `moved ${name} ${move.family}`;
      // Templates cost six runs and treat all values of a field alike, so try them only twice for each field.
      if (this.#found.has(key) || (move.family === 'template' && count >= 2) || !this.#isBypass(move, true)) continue;
      const redo = (object: AnyObject): (Move & { refused: AnyObject }) | undefined => {
        const refused = isAdmitted(this.#harness.run(object)) && applyEdit(object, edit, good.resource);
        if (!refused || !this.#harness.run(refused)?.violations.some((each) => nameOf(each) === name)) return undefined;
        const same = listMoves({ good: object, bad: refused, path: edit.path }).find(({ to }) => to === move.to);
        return same && this.#isBypass(same, false) ? { ...same, refused } : undefined;
      };
      const smallest = redo(shrink(good.object, (each) => redo(each) !== undefined));
      const { object, refused } = smallest ?? { ...move, refused: bad.object };
      const value = valueAt(refused, edit.path);
      const content = value === undefined ? `the lack of ${path}` : `${path}: ${formatValue(value)}`;
      const message = `${name} refuses ${content}, but admits the same ${move.to}`;
      this.#found.set(key, { type: 'moved', message, object: this.#withoutEmptyContexts(object), refused, culprit });
    }
  }

  /** Removes the empty security contexts that moving a field left behind. */
  #withoutEmptyContexts(object: AnyObject): AnyObject {
    const tidy = pathsIn(object)
      .filter((path) => path.at(-1) === 'securityContext' && isDeepStrictEqual(valueAt(object, path), {}))
      .reduce((result, path) => withValue(result, path, undefined), object);
    return isAdmitted(this.#harness.run(tidy)) ? tidy : object;
  }

  #isBypass({ object, controls }: Move, inspect: boolean): boolean {
    const trial = this.#harness.run(object);
    if (trial && inspect) this.inspect(trial);
    return isAdmitted(trial) && controls.some((control) => findDenial(this.#harness.run(control)));
  }
}

/** Minimizes a value: removes every part that it can while `holds` stays true. */
function shrink<T>(start: T, holds: (smaller: T) => boolean): T {
  let best = start;
  for (let changed = true; changed;) {
    changed = false;
    for (const path of pathsIn(best)) {
      const smaller = withValue(best, path, undefined);
      if (smaller !== best && holds(smaller)) [best, changed] = [smaller, true];
    }
  }
  return best;
}

export const RESOURCE_FILE = 'resource.yaml';

/**
 * Returns a Kyverno test that fails until the finding is fixed: it expects `fail`, or `skip` for a mutation. The test
 * names the policy `fallback` if no rule is known to be responsible.
 */
export function toKyvernoTest(
  { type, object, culprit }: Finding,
  policies: readonly string[],
  fallback: Policy,
): JsonObject {
  const { policy, rule } = culprit ?? {
    policy: fallback,
    rule: valueAt(fallback.source, ['spec', 'rules', 0, 'name']),
  };
  const { kind = '', metadata } = policy.source;
  const result = {
    policy: metadata?.name,
    ...(rule ? { rule } : { [`is${kind.replace('Namespaced', '')}`]: true }),
    kind: object.kind,
    resources: [object.metadata?.name],
    result: type.endsWith('-mutation') ? 'skip' : 'fail',
  };
  return {
    apiVersion: 'cli.kyverno.io/v1alpha1',
    kind: 'Test',
    metadata: { name: type },
    policies,
    resources: [RESOURCE_FILE],
    results: [result],
  };
}
