import type { Catalog } from '../../machinery/schema/catalog.ts';
import type { Resource } from '../../machinery/schema/schema.ts';
import { isFailure, type PolicySet, type PolicyResult } from '../engine/engine.ts';
import type { AnyObject, Resolver } from '../engine/types.ts';
import { type DryRunResult, dryRunCreate } from '../offline/dry-run.ts';
import { validateObject } from './apply-edit.ts';

/** What the policies make of one valid object. */
export interface Trial {
  object: AnyObject;
  resource: Resource;
  result: DryRunResult;
  /** The results that are against it. Audit counts too: a hole in a policy is the same whatever its action. */
  violations: PolicyResult[];
}

export const isAdmitted = (trial: Trial | undefined): boolean =>
  trial?.violations.length === 0 && trial.result.faults.length === 0;

export const findDenial = (trial: Trial | undefined): PolicyResult | undefined =>
  trial?.violations.find(({ status }) => status !== 'error');

/** A rule's name as it was written, also for one that is derived for controllers. */
export const originalRuleName = ({ rule }: Pick<PolicyResult, 'rule'>): string =>
  rule.replace(/^autogen-(?:cronjob-)?/, '');

/** Gives the verdicts of `lxpod policy apply`, and counts them. */
export class Harness {
  runs = 0;
  readonly #set: PolicySet;
  readonly #resolver: Resolver;
  readonly #catalog: Catalog;

  constructor(set: PolicySet, resolver: Resolver, catalog: Catalog) {
    this.#set = set;
    this.#resolver = resolver;
    this.#catalog = catalog;
  }

  /** Returns nothing for an object that a cluster would refuse anyway. */
  run(object: AnyObject): Trial | undefined {
    const resource = this.#catalog.find(object.apiVersion ?? '', object.kind ?? '');
    return resource && validateObject(object, resource).length === 0 ? this.runValid(object, resource) : undefined;
  }

  runValid(object: AnyObject, resource: Resource): Trial {
    this.runs++;
    const review = dryRunCreate(this.#set, object, { resolver: this.#resolver, resource });
    const violations = review.results.filter((result) => isFailure(result) || result.status === 'warn');
    return { object, resource, result: review, violations };
  }
}
