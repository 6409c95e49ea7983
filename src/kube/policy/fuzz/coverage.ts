import { stringifyJson } from '../../../base/json.ts';
import type { Resource } from '../../machinery/schema/schema.ts';
import type { PolicyResult } from '../engine/engine.ts';
import { valueAt } from '../engine/paths.ts';
import type { AnyObject, Policy } from '../engine/types.ts';
import type { Finding } from './findings.ts';
import { originalRuleName } from './harness.ts';
import { getMatchedTypes, getRules } from './matched-types.ts';

/**
 * Matches the inputs that the fuzzer doesn't vary. It only creates objects, with no user, in Namespaces without labels.
 */
const BEYOND_THE_OBJECT =
  /oldObject|object\.apiVersion|userInfo|"(?:subjects|roles|clusterRoles|targets|targetMatchConstraints|apiCall|imageRegistry|configMap)"|namespaceSelector|namespaceObject|serviceAccountName *\}|[rR]esource\.(?:[Gg]et|[Ll]ist)|request\.(?:roles|clusterRoles)|time_|time\.now/;
const OTHER_OPERATION = /\b(?:UPDATE|DELETE|CONNECT)\b/;

interface TrackedRule {
  policy: Policy;
  rule: string;
  text: string;
  types: readonly Resource[];
  /** An object of a kind that the rule matches, to show in the finding. */
  example?: AnyObject;
  reached?: 'matched' | 'fired';
}

/** Tracks which rules fire, to report those that never deny, mutate or generate anything. */
export class RuleCoverage {
  readonly #rules = new Map<Policy, TrackedRule[]>();
  readonly #unfinished = new Set<Resource>();

  constructor(policies: readonly Policy[], known: readonly Resource[]) {
    for (const policy of policies) {
      const tracked = getRules(policy.source).map((rule): TrackedRule => {
        const name = valueAt(rule, ['name']);
        return {
          policy,
          rule: typeof name === 'string' ? name : '',
          text: stringifyJson(rule),
          types: getMatchedTypes(rule, known),
        };
      });
      this.#rules.set(policy, tracked);
    }
  }

  /** Records that the search of a type has begun. */
  beginType(type: Resource, example: AnyObject): void {
    for (const tracked of [...this.#rules.values()].flat())
      if (tracked.types.includes(type)) tracked.example ??= example;
  }

  /**
   * Records that the search of a type ran out of runs. A rule that hasn't fired for that type is then not a finding.
   */
  markUnfinished(type: Resource): void {
    this.#unfinished.add(type);
  }

  record(result: PolicyResult, object: AnyObject): void {
    const tracked = this.#rules
      .get(result.policy)
      ?.find(({ rule }) => rule === result.rule || rule === originalRuleName(result));
    if (!tracked) return;
    if (!tracked.reached) [tracked.reached, tracked.example] = ['matched', object];
    if (result.patched || result.generated?.length || (result.status !== 'pass' && result.status !== 'skip'))
      tracked.reached = 'fired';
  }

  report(): { findings: Finding[]; notes: string[] } {
    const findings: Finding[] = [];
    const notes: string[] = [];
    for (const { policy, rule, text, types, example, reached: heard } of [...this.#rules.values()].flat()) {
      if (heard === 'fired') continue;
      const name = [policy.source.metadata?.name, rule].filter(Boolean).join('/');
      const otherRequests = OTHER_OPERATION.test(text) && !text.includes('CREATE') && !/NotEquals|NotIn|!=/.test(text);
      if (!example) notes.push(`${name} was not tried: its kinds are unknown, or need a --sample or their CRD`);
      else if (types.some((type) => this.#unfinished.has(type)))
        notes.push(`${name} had not fired when the runs were used up: raise --runs`);
      else if (otherRequests || BEYOND_THE_OBJECT.test(text))
        notes.push(`${name} never fired, but it depends on more than a new object`);
      else {
        const message = `${name} never fires: ${heard ? 'it refused and changed none of the objects' : 'it matched none of the objects'}`;
        findings.push({ type: 'never-fires', message, object: example, culprit: { policy, rule } });
      }
    }
    return { findings, notes };
  }
}
