// Kubernetes' `authorizer` variable, as in `authorizer.group('apps').resource('deployments').check('get').allowed()`.
import { dnsLabel, dnsSubdomain } from '../../machinery/formats.ts';
import type { Library } from '../interpreter/dispatcher.ts';
import { charge } from '../types/cost.ts';
import { fail, type Value, Wrapped } from '../types/values.ts';

/** A question to the authorizer, which each method of the chain adds to. */
interface AccessCheck {
  /** Asks about this account instead of the request's user. */
  readonly serviceAccount?: { readonly namespace: string; readonly name: string };
  readonly path?: string;
  readonly group?: string;
  readonly resource?: string;
  readonly subresource?: string;
  readonly namespace?: string;
  readonly name?: string;
}

interface Decision {
  readonly allowed: boolean;
  readonly reason?: string;
}

export type Authorize = (verb: string, check: AccessCheck) => Decision;

type Builder = Wrapped<{ readonly authorize: Authorize; readonly check: AccessCheck }>;

/** kube-apiserver's cost of one check. */
const CHECK_COST = 350_000;
const AUTHORIZER = 'kubernetes.authorization.Authorizer';
const PATH = 'kubernetes.authorization.PathCheck';
const GROUP = 'kubernetes.authorization.GroupCheck';
const RESOURCE = 'kubernetes.authorization.ResourceCheck';
const DECISION = 'kubernetes.authorization.Decision';

const builder = (type: string, authorize: Authorize, check: AccessCheck): Builder =>
  new Wrapped(type, { authorize, check }, type);

const extend = (type: string, { value }: Builder, more: AccessCheck): Builder =>
  builder(type, value.authorize, { ...value.check, ...more });

const nonEmpty = (what: string, text: string): string => (text.trim() ? text : fail(`${what} must not be empty`));

/** Returns the values of the two variables. `request` names the resource that is being admitted. */
export function authorizerVariables(authorize: Authorize, request: AccessCheck): Record<string, Value> {
  return {
    authorizer: builder(AUTHORIZER, authorize, {}),
    'authorizer.requestResource': builder(RESOURCE, authorize, request),
  };
}

export const AUTHORIZER_VARIABLES = ['authorizer', 'authorizer.requestResource'];

export const AUTHORIZATION: Library = {
  [`${AUTHORIZER}#serviceAccount(string, string)`](from: Builder, namespace: string, name: string) {
    if (dnsSubdomain(name)) fail('Invalid service account name');
    if (dnsLabel(namespace)) fail('Invalid service account namespace');
    return extend(AUTHORIZER, from, { serviceAccount: { namespace, name } });
  },
  [`${AUTHORIZER}#path(string)`]: (from: Builder, path: string) => extend(PATH, from, { path: nonEmpty('path', path) }),
  [`${AUTHORIZER}#group(string)`]: (from: Builder, group: string) => extend(GROUP, from, { group }),
  [`${GROUP}#resource(string)`]: (from: Builder, resource: string) =>
    extend(RESOURCE, from, { resource: nonEmpty('resource', resource) }),
  [`${RESOURCE}#subresource(string)`]: (from: Builder, subresource: string) => extend(RESOURCE, from, { subresource }),
  [`${RESOURCE}#namespace(string)`]: (from: Builder, namespace: string) => extend(RESOURCE, from, { namespace }),
  [`${RESOURCE}#name(string)`]: (from: Builder, name: string) => extend(RESOURCE, from, { name }),
  // RBAC's answer doesn't depend on selectors.
  [`${RESOURCE}#fieldSelector(string)`]: (from: Builder) => from,
  [`${RESOURCE}#labelSelector(string)`]: (from: Builder) => from,
  [`${PATH}|${RESOURCE}#check(string)`]({ value }: Builder, verb: string) {
    charge(CHECK_COST);
    const decision = value.authorize(verb, value.check);
    return new Wrapped(DECISION, decision, [decision.allowed, decision.reason ?? '']);
  },
  [`${DECISION}#allowed()`]: ({ value }: Wrapped<Decision>) => value.allowed,
  [`${DECISION}#reason()`]: ({ value }: Wrapped<Decision>) => value.reason ?? '',
  [`${DECISION}#errored()`]: () => false,
  [`${DECISION}#error()`]: () => '',
};
