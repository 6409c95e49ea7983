import { LxpodError, wrapError } from '../../../base/errors.ts';
import { Environment } from '../../cel/environment.ts';
import type { Activation } from '../../cel/interpreter/macros.ts';
import {
  AUTHORIZATION,
  type Authorize,
  AUTHORIZER_VARIABLES,
  authorizerVariables,
} from '../../cel/library/authorizer.ts';
import { fail, LazyMap, typeOf, type Value } from '../../cel/types/values.ts';
import type { Field } from '../../machinery/field.ts';
import { toAdmissionRequest } from '../engine/request.ts';
import type { AnyObject, PolicyContext, PolicyRequest } from '../engine/types.ts';
import { KYVERNO_FUNCTIONS } from './kyverno-library.ts';
import { createHandle, HANDLES, type LookupState, LOOKUPS, toCelValue, unsupported } from './lookup-library.ts';
import type { NamedExpression } from './spec.ts';

const CEL = new Environment({
  variables: [
    'object',
    'oldObject',
    'request',
    'namespaceObject',
    'params',
    'variables',
    'exceptions',
    ...AUTHORIZER_VARIABLES,
    ...HANDLES,
  ],
  objectTypes: /^(?:JSONPatch|Object(?:\..+)?)$/,
  libraries: [AUTHORIZATION, KYVERNO_FUNCTIONS, LOOKUPS],
});

/** Reports an expression that doesn't compile. */
export function checkExpression(field: Field<string | undefined>, source = field.value): void {
  const problem = source === undefined ? undefined : CEL.check(source);
  if (problem) field.invalid(problem);
}

export function checkNamedExpressions(list: Field<NamedExpression[] | undefined>): void {
  for (const item of list.items()) checkExpression(item.at('expression'));
}

export interface EvaluatorOptions {
  variables?: readonly NamedExpression[];
  params?: AnyObject;
  exceptions?: { allowedImages: string[]; allowedValues: string[] };
  /** The namespace of a Namespaced kind of policy. Lookups then take no namespace argument. */
  confinedTo?: string;
  /** Replaces the request's object. */
  object?: AnyObject;
  /** Answers `authorizer`. Give it only to what an administrator wrote, as it tells any account's permissions. */
  authorize?: Authorize;
}

const requests = new WeakMap<PolicyRequest, Value>();

function requestValue(request: PolicyRequest): Value {
  if (!requests.has(request)) requests.set(request, toCelValue(toAdmissionRequest(request)));
  return requests.get(request) ?? null;
}

/** Evaluates one policy's expressions on one request. Each of its `variables` is computed once, on first read. */
export class Evaluator {
  readonly state: LookupState;
  /** The value of `object`. Each mutation replaces it. */
  object: AnyObject | undefined;
  readonly #activation: Activation;

  constructor({ request, resolver }: PolicyContext, options: EvaluatorOptions) {
    const {
      variables = [],
      params,
      exceptions,
      confinedTo,
      object = request.object,
      authorize = unsupported('authorizer'),
    } = options;
    this.state = { resolver, confinedTo, generated: [] };
    this.object = object;
    let namespace: Value | undefined;
    const {
      resource: { group, plural: resource },
      subresource,
      name,
    } = request;
    const activation: Record<string, Activation[string]> = {
      object: () => toCelValue(this.object),
      oldObject: () => toCelValue(request.oldObject),
      request: () => requestValue(request),
      namespaceObject: () =>
        (namespace ??= request.namespace ? toCelValue(resolver.namespace(request.namespace)) : null),
      params: () => toCelValue(params),
      exceptions: () => toCelValue(exceptions ?? { allowedImages: [], allowedValues: [] }),
      variables: new LazyMap(new Map(variables.map((variable) => [variable.name, this.#once(variable)]))),
      ...authorizerVariables(authorize, { group, resource, subresource, namespace: request.namespace, name }),
    };
    for (const handle of HANDLES) activation[handle] = createHandle(handle, this.state);
    this.#activation = activation;
  }

  #once({ name, expression }: NamedExpression): () => Value {
    let running = false;
    return () => {
      if (running) throw new LxpodError('invalid', `the variable ${name} depends on itself`);
      running = true;
      try {
        return this.evaluate(expression);
      } finally {
        running = false;
      }
    };
  }

  evaluate(source: string): Value {
    return CEL.compile(source).evaluate(this.#activation);
  }

  test(source: string): boolean {
    const value = this.evaluate(source);
    return typeof value === 'boolean' ? value : fail(`the result must be a bool, not of type ${typeOf(value)}`);
  }

  /** Whether all match conditions hold. One false condition decides the result, even if others fail with an error. */
  matches(conditions: readonly NamedExpression[] = []): boolean {
    let failure: LxpodError | undefined;
    for (const { expression } of conditions) {
      try {
        if (!this.test(expression)) return false;
      } catch (cause) {
        if (!(cause instanceof LxpodError)) throw cause;
        failure ??= wrapError(cause.code, `expression '${expression}' resulted in error`, cause);
      }
    }
    if (failure) throw failure;
    return true;
  }
}
