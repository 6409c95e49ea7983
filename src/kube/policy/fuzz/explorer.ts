// The feedback-guided search. An object that gets a new response from a rule joins the corpus, and is then edited in
// the fields that the rule's policy names.
import { stringifyJson } from '../../../base/json.ts';
import { formatPath } from '../../machinery/field.ts';
import type { Resource } from '../../machinery/schema/schema.ts';
import type { PolicyResult } from '../engine/engine.ts';
import { pathsIn, valueAt } from '../engine/paths.ts';
import type { AnyObject, Policy } from '../engine/types.ts';
import { type Edit, editsFor, growListEdit, isStandardField, randomEdit, standardEdits } from './edits.ts';
import { listFields, type SchemaField } from './fields.ts';
import type { Findings } from './findings.ts';
import { applyEdit, type Harness, isAdmitted, type Trial } from './harness.ts';
import {
  CONTAINER_LISTS,
  CONTROLLERS,
  INHERITED,
  podSpecPath,
  withContainer,
  withSettingsLifted,
  wrapInController,
} from './pods.ts';
import type { Random } from './random.ts';
import type { Vocabulary } from './vocabulary.ts';

export interface Search {
  harness: Harness;
  findings: Findings;
  random: Random;
  vocabularies: ReadonlyMap<Policy, Vocabulary>;
  /** The dictionary's tokens, and the constants of all loaded policies. */
  tokens: readonly string[];
  /** Whether to try the fields of the Pod Security Standards, even if no policy names them. */
  standards: boolean;
  onResult(result: PolicyResult, object: AnyObject): void;
}

/** Edits that are still to be tried on an object. */
interface Task {
  base: Trial;
  edits: Edit[];
}

/** Messages can quote the object, so only the first few of each rule and status count as new. */
const MESSAGES_PER_STATUS = 6;
const MAX_CORPUS_SIZE = 300;

const isOpen = ({ edits }: Task): boolean => edits.length > 0;
const distinct = (edits: Edit[]): Edit[] => [...new Map(edits.map((edit) => [stringifyJson(edit), edit])).values()];

/** Explores the objects of one type. */
export class Explorer {
  readonly #search: Search;
  readonly #resource: Resource;
  readonly #fields: SchemaField[];
  readonly #editsOf: Map<Policy, Edit[]>;
  readonly #edits: Edit[];
  readonly #seenMessages = new Map<string, Set<string>>();
  readonly #corpus: Trial[] = [];
  /** The first task belongs to the object with the best score. */
  readonly #tasks: Task[] = [];
  /** Low-priority tasks that look for exemptions. They run only when `#tasks` has no edits left. */
  readonly #escapes: Task[] = [];
  readonly #breaches = new Set<string>();
  #best: Trial | undefined;

  constructor(search: Search, resource: Resource) {
    this.#search = search;
    this.#resource = resource;
    const fields = (this.#fields = listFields(resource.schema));
    this.#editsOf = new Map(
      [...search.vocabularies].map(([policy, vocabulary]) => [policy, editsFor(fields, vocabulary)]),
    );
    this.#edits = distinct([...[...this.#editsOf.values()].flat(), ...(search.standards ? standardEdits(fields) : [])]);
  }

  /** Returns whether any object was admitted, and whether all planned edits of the best object were tried. */
  run(seeds: readonly AnyObject[], runs: number): { admitted: boolean; finished: boolean } {
    const { harness, random } = this.#search;
    const end = harness.runs + runs;
    for (const seed of seeds) this.#observe(harness.run(seed));
    // When the planned edits run out, random steps get an eighth of the runs. An edit that gives no valid object still
    // uses a step.
    for (let step = 0, idle = 0; harness.runs < end && step < runs * 2 && idle < runs / 8; step++) {
      const open = this.#tasks.filter(isOpen);
      const task = (step % 2 === 0 ? open[0] : random.pick(open)) ?? random.pick(this.#escapes.filter(isOpen));
      const edit = step % 8 === 7 ? undefined : task?.edits.pop();
      if (task && edit) this.#tryEdit(task.base, edit);
      else this.#randomStep();
      if (!task) idle++;
    }
    return { admitted: isAdmitted(this.#best), finished: !this.#tasks[0]?.edits.length };
  }

  #tryEdit(base: Trial, edit: Edit): Trial | undefined {
    const object = applyEdit(base.object, edit, this.#resource);
    const trial = object && this.#search.harness.runValid(object, this.#resource);
    this.#observe(trial);
    if (trial && isAdmitted(base)) {
      this.#search.findings.inspectMoves(base, trial, edit);
      if (this.#search.standards && isStandardField(edit.path)) this.#planEscapes(trial, edit);
    }
    return trial;
  }

  /**
   * Plans edits that may exempt a denied Pod. An exemption can depend on a setting together with an image, name or
   * label, and gives no feedback until both match.
   */
  #planEscapes(breach: Trial, { path, value }: Edit): void {
    const setting = stringifyJson([path, value]);
    if (isAdmitted(breach) || this.#breaches.has(setting)) return;
    this.#breaches.add(setting);
    const list = CONTAINER_LISTS.find((each) => path.includes(each)) ?? 'containers';
    const elsewhere = CONTAINER_LISTS.filter((each) => each !== list);
    const edits = breach.violations
      .flatMap(({ policy }) => this.#editsOf.get(policy) ?? [])
      .filter((edit) => edit.value !== undefined && !isStandardField(edit.path))
      .filter((edit) => !elsewhere.some((each) => edit.path.includes(each)));
    if (edits.length > 0) this.#escapes.push({ base: breach, edits: this.#search.random.shuffled(distinct(edits)) });
  }

  #randomStep(): void {
    const { harness, random, tokens, vocabularies } = this.#search;
    let base = random.pick(this.#corpus);
    if (!base) return;
    const choice = random.below(8);
    if (choice === 0 && base.object.kind === 'Pod') {
      const controller = harness.run(wrapInController(random.pick(CONTROLLERS) ?? '', base.object));
      if (controller) this.#report(controller);
    } else if (choice === 7) {
      const vocabulary = random.pick([...vocabularies.values()]);
      const edit = vocabulary && growListEdit(base.object, vocabulary, random);
      if (edit) this.#tryEdit(base, edit);
    } else if (choice === 1 || (choice < 6 && !isAdmitted(this.#best))) this.#saturate(this.#best ?? base);
    else if (choice === 2 && !isAdmitted(base)) this.#saturate(base);
    else {
      for (let count = 1 + random.below(3); count > 0; count--) {
        const planned = random.below(2) ? random.pick(this.#edits) : undefined;
        base = this.#tryEdit(base, planned ?? randomEdit(this.#fields, tokens, random)) ?? base;
      }
    }
  }

  /** Sets many of a policy's fields at once, for a rule that gives no feedback until all of them match. */
  #saturate(base: Trial): void {
    const { harness, random } = this.#search;
    const policy = random.pick(base.violations)?.policy ?? random.pick([...this.#editsOf.keys()]);
    const byField = new Map<string, Edit[]>();
    for (const edit of (policy && this.#editsOf.get(policy)) ?? []) {
      const field = formatPath(edit.path);
      if (edit.value === undefined || typeof edit.value === 'object' || /(?:init|ephemeral)Containers/.test(field))
        continue;
      if (!byField.get(field)?.push(edit)) byField.set(field, [edit]);
    }
    let { object } = base;
    for (const edits of random.shuffled([...byField.values()]).slice(0, 2 + random.below(12))) {
      const edit = edits[Math.min(random.below(edits.length), random.below(3))];
      object = (edit && applyEdit(object, edit, this.#resource)) ?? object;
    }
    this.#observe(harness.runValid(object, this.#resource));
  }

  #report(trial: Trial): void {
    for (const result of trial.result.results) this.#search.onResult(result, trial.object);
    this.#search.findings.inspect(trial);
  }

  #observe(trial: Trial | undefined): void {
    if (!trial) return;
    this.#report(trial);
    const novel = new Set(trial.result.results.filter((result) => this.#isNew(result)).map(({ policy }) => policy));
    // An object can also stop matching a policy at all, through its name, namespace or labels.
    const matched = new Set(trial.result.results.map(({ policy }) => policy));
    for (const policy of this.#editsOf.keys())
      if (!matched.has(policy) && this.#isNew({ policy, rule: '', status: 'skip', message: 'unmatched' }))
        novel.add(policy);
    const isBest = !this.#best || score(trial) > score(this.#best);
    if (!isBest && (novel.size === 0 || this.#corpus.length >= MAX_CORPUS_SIZE)) return;
    this.#corpus.push(trial);
    if (isBest) this.#best = trial;
    const admitted = isAdmitted(trial);
    const policies = isBest ? trial.violations.map(({ policy }) => policy) : [...novel];
    const planned = admitted ? this.#edits : distinct(policies.flatMap((policy) => this.#editsOf.get(policy) ?? []));
    const removals = admitted ? pathsIn(trial.object).map((path) => ({ path })) : [];
    const base = admitted && isBest ? this.#withInitContainer(trial) : trial;
    const task = { base, edits: this.#search.random.shuffled([...planned, ...removals]) };
    if (isBest) this.#tasks.unshift(task);
    else this.#tasks.push(task);
    if (isBest && admitted) this.#planOverrides(trial);
  }

  /**
   * Plans edits with the settings moved to the Pod level. A policy that accepts a setting at either level has two
   * branches, and their responses look the same.
   */
  #planOverrides({ object }: Trial): void {
    const lifted = withSettingsLifted(object);
    const base = lifted === object ? undefined : this.#search.harness.run(lifted);
    if (!base || !isAdmitted(base)) return;
    const edits = this.#edits.filter(({ path }) => path.some((step) => INHERITED.includes(step)));
    this.#tasks.push({ base, edits: this.#search.random.shuffled(edits) });
  }

  #isNew({ policy, rule, status, message }: Pick<PolicyResult, 'policy' | 'rule' | 'status' | 'message'>): boolean {
    const key = `${policy.source.kind} ${policy.source.metadata?.name} ${rule} ${status}`;
    const messages = this.#seenMessages.get(key) ?? new Set();
    if (messages.has(message) || messages.size >= MESSAGES_PER_STATUS) return false;
    this.#seenMessages.set(key, messages.add(message));
    return true;
  }

  /** Copies the first container to an init container, if that is admitted, so that edits reach that list too. */
  #withInitContainer(trial: Trial): Trial {
    const spec = podSpecPath(trial.object);
    const first = spec && valueAt(trial.object, [...spec, 'containers', 0]);
    const wider = first ? this.#search.harness.run(withContainer(trial.object, 'initContainers', first)) : undefined;
    return wider && isAdmitted(wider) ? wider : trial;
  }
}

/** Ranks a trial. Fewer violations score higher; among equals, more passing rules (as opposed to skipped ones) do. */
function score({ violations, result: { results, errors } }: Trial): number {
  return results.filter(({ status }) => status === 'pass').length / 1000 - violations.length - Math.sign(errors.length);
}
