import type { Catalog } from '../../machinery/schema/catalog.ts';
import type { Resource } from '../../machinery/schema/schema.ts';
import { isFailure, type PolicySet, type PolicyResult } from '../engine/engine.ts';
import type { AnyObject, Resolver } from '../engine/types.ts';
import { type DryRunResult, dryRunCreate } from '../offline/dry-run.ts';
import { validateObject } from './apply-edit.ts';

/** The result of running the policies on one valid object. */
export interface Trial {
  object: AnyObject;
  resource: Resource;
  result: DryRunResult;
  /** The failures and errors. Audit results count too, because a bypass is the same whatever the policy's action. */
  violations: PolicyResult[];
}

export const isAdmitted = (trial: Trial | undefined): boolean =>
  trial?.violations.length === 0 && trial.result.errors.length === 0;

export const findDenial = (trial: Trial | undefined): PolicyResult | undefined =>
  trial?.violations.find(({ status }) => status !== 'error');

/** Returns a rule's name without its autogen prefix. */
export const originalRuleName = ({ rule }: Pick<PolicyResult, 'rule'>): string =>
  rule.replace(/^autogen-(?:cronjob-)?/, '');

/** Evaluates objects exactly as `lxpod policy apply` does, and counts the runs. */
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

  /** Returns `undefined` for an object that the API server's validation would reject. */
  run(object: AnyObject): Trial | undefined {
    const resource = this.#catalog.find(object.apiVersion ?? '', object.kind ?? '');
    return resource && validateObject(object, resource).length === 0 ? this.runValid(object, resource) : undefined;
  }

  runValid(object: AnyObject, resource: Resource): Trial {
    this.runs++;
    const result = dryRunCreate(this.#set, object, { resolver: this.#resolver, resource });
    const violations = result.results.filter((result) => isFailure(result) || result.status === 'warn');
    return { object, resource, result, violations };
  }
}
