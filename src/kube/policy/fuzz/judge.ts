import type { Catalog } from '../../manifest/catalog.ts';
import type { Resource } from '../../manifest/schema/schema.ts';
import { isFailure, type PolicySet, type Result } from '../admit.ts';
import { type Review, reviewObject } from '../review.ts';
import type { AnyObject, Environment } from '../types.ts';
import { faultsOf } from './build.ts';

/** What the policies make of one valid object. */
export interface Trial {
  object: AnyObject;
  resource: Resource;
  review: Review;
  /** The results that are against it. Audit counts too: a hole in a policy is the same whatever its action. */
  objections: Result[];
}

export const isAdmitted = (trial: Trial | undefined): boolean =>
  trial?.objections.length === 0 && trial.review.faults.length === 0;

export const refusalOf = (trial: Trial | undefined): Result | undefined =>
  trial?.objections.find(({ status }) => status !== 'error');

/** A rule's name as it was written, also for one that is derived for controllers. */
export const writtenName = ({ rule }: Pick<Result, 'rule'>): string => rule.replace(/^autogen-(?:cronjob-)?/, '');

/** Gives the verdicts of `lxpod policy apply`, and counts them. */
export class Judge {
  runs = 0;
  readonly #set: PolicySet;
  readonly #environment: Environment;
  readonly #catalog: Catalog;

  constructor(set: PolicySet, environment: Environment, catalog: Catalog) {
    this.#set = set;
    this.#environment = environment;
    this.#catalog = catalog;
  }

  /** Returns nothing for an object that a cluster would refuse anyway. */
  try(object: AnyObject): Trial | undefined {
    const resource = this.#catalog.find(object.apiVersion ?? '', object.kind ?? '');
    return resource && faultsOf(object, resource).length === 0 ? this.tryValid(object, resource) : undefined;
  }

  tryValid(object: AnyObject, resource: Resource): Trial {
    this.runs++;
    const review = reviewObject(this.#set, object, { environment: this.#environment, resource });
    const objections = review.results.filter((result) => isFailure(result) || result.status === 'warn');
    return { object, resource, review, objections };
  }
}
