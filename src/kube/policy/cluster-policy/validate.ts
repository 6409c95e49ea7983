// The handlers for `validate` rules (patterns, `deny`, `foreach`, `podSecurity` and `cel`) and for `verifyImages` rules.
import { LxpodError } from '../../../base/errors.ts';
import { formatValue, isObject } from '../../../base/json.ts';
import { Field, type PathSegment } from '../../machinery/field.ts';
import { checkNamedExpressions, Evaluator } from '../cel-policy/evaluator.ts';
import { checkParamRef, resolveParams } from '../cel-policy/match.ts';
import { CEL_RULE, NAMED_EXPRESSIONS } from '../cel-policy/spec.ts';
import { catchAsOutcome, checkAuditAnnotations, checkValidations, runValidations } from '../cel-policy/validations.ts';
import { templatePath } from '../engine/autogen.ts';
import { valueAt } from '../engine/paths.ts';
import { validateShape } from '../engine/shape.ts';
import type { PolicyContext, RuleOutcome } from '../engine/types.ts';
import { matchesAny } from '../engine/wildcard.ts';
import { ExpressionError, MissingKeyError } from '../jmespath/search.ts';
import {
  applyExclusions,
  checkPod,
  CONTROL_NAMES,
  describeViolations,
  type Exclusion,
  isVersion,
} from '../pod-security/standard.ts';
import { compileConditions } from './conditions.ts';
import { compileElements, compilePreconditions, type Element } from './context-loader.ts';
import { isSkip, matchPattern, parseAnchor } from './pattern.ts';
import type { Images, RuleHandler, Scope } from './scope.ts';
import type { Check, Rule, Validation } from './spec.ts';
import { compileTemplate, compileText, type Template } from './variables.ts';

/** Returns `undefined` if there is no object to compare, as in a deletion. */
type Validator = (scope: Scope, subject: unknown) => RuleOutcome | undefined;

interface CheckOptions {
  readonly message: Template<string>;
  /** The number of enclosing `foreach` loops. */
  readonly depth: number;
}

const PASS: RuleOutcome = { status: 'pass', message: 'the rule holds' };

export function compileValidation(field: Field<Validation>): RuleHandler {
  const check = compileCheck(field, { message: compileText(field.at('message')), depth: 0 });
  return (scope) => [check(scope, scope.object) ?? []].flat();
}

function compileCheck(field: Field<Check>, options: CheckOptions): Validator {
  const { pattern, anyPattern, deny, foreach } = field.value;
  if ([pattern, anyPattern, deny, foreach].filter((body) => body != null).length !== 1) {
    field.invalid(
      `needs exactly one of pattern, anyPattern, deny, foreach${options.depth ? '' : ', podSecurity, cel'}`,
    );
  }
  if (deny) return compileDeny(field.at('deny').at('conditions'), options);
  if (foreach) return compileLoops(field, options);
  return compilePatterns(anyPattern ? field.list('anyPattern') : [field.at('pattern')], options);
}

/** Renders messages. An error in a message's variables must not hide the failure that it describes. */
function renderMessages(scope: Scope, messages: readonly Template<string>[]): string {
  const texts = messages.map((message) => {
    try {
      return message(scope).trim();
    } catch (error) {
      if (!(error instanceof ExpressionError || error instanceof LxpodError)) throw error;
      return `(the message can't be shown: ${error.message})`;
    }
  });
  return texts.filter(Boolean).join('; ');
}

function compileDeny(field: Field, { message }: CheckOptions): Validator {
  const conditions = compileConditions(field);
  return (scope) => {
    const { holds, messages } = conditions(scope);
    if (!holds) return PASS;
    return { status: 'fail', message: renderMessages(scope, [message, ...messages]) || 'the rule denies it' };
  };
}

function checkAnchors(field: Field): void {
  const { value } = field;
  if (typeof value !== 'object' || value === null) return;
  for (const [key, each] of Object.entries(value)) {
    const child = new Field<unknown>(each, field, Array.isArray(value) ? Number(key) : key);
    const { kind } = parseAnchor(key);
    if (kind === 'add') child.forbidden('the anchor +() is only for mutations');
    if (kind === 'existence' && !Array.isArray(each)) child.invalid('the anchor ^() needs a list');
    checkAnchors(child);
  }
}

const pointerTo = (path: readonly PathSegment[]): string => `/${path.map((step) => `${step}/`).join('')}`;

function compilePatterns(fields: readonly Field[], { message }: CheckOptions): Validator {
  for (const field of fields) checkAnchors(field);
  const templates = fields.map((field) => compileTemplate(field));
  return (scope, subject) => {
    if (subject === undefined) return undefined;
    const failures: PathSegment[][] = [];
    for (const pattern of templates.map((template) => template(scope))) {
      const mismatch = matchPattern(subject, pattern, scope.run.budget);
      if (!mismatch) return PASS;
      if (!isSkip(mismatch)) failures.push(mismatch.path);
    }
    if (failures.length === 0) return { status: 'skip', message: "the pattern's conditions don't hold" };
    const places = [...new Set(failures.map(pointerTo))].join(' and ');
    const text = `${renderMessages(scope, [message])} (failed at path ${places})`.trim();
    return { status: 'fail', message: text, ...(subject === scope.object && { path: failures[0] }) };
  };
}

function compileLoops(field: Field<Check>, { message, depth }: CheckOptions): Validator {
  const loops = field.list('foreach').map((loop) => ({
    isScoped: loop.value.elementScope,
    elements: compileElements(loop, depth),
    preconditions: compilePreconditions(loop),
    check: compileCheck(loop, { message, depth: depth + 1 }),
  }));
  return (outer, subject) => {
    let isApplied = false;
    let listError: ExpressionError | undefined;
    for (const { isScoped, elements, preconditions, check } of loops) {
      const list = catchExpressionError(() => elements(outer));
      if (list instanceof ExpressionError && !(list instanceof MissingKeyError)) listError = list;
      for (const element of list instanceof ExpressionError ? [] : list) {
        // Kyverno skips an element that lacks a key which the preconditions read.
        const scope = catchExpressionError(() => preconditions(element.scope));
        if (!scope || scope instanceof ExpressionError) continue;
        const outcome = check(scope, getElementSubject(element, isScoped) ?? subject);
        if (outcome?.status === 'fail') return { path: findPath(element.value, outer.object), ...outcome };
        isApplied ||= outcome?.status === 'pass';
      }
    }
    if (listError && !isApplied) throw listError;
    return isApplied ? PASS : { status: 'skip', message: 'there is no element to check' };
  };
}

function catchExpressionError<T>(work: () => T): T | ExpressionError {
  try {
    return work();
  } catch (error) {
    if (error instanceof ExpressionError) return error;
    throw error;
  }
}

function getElementSubject({ value }: Element, isScoped: boolean | undefined): unknown {
  if (isScoped && !isObject(value))
    throw new LxpodError('invalid', `elementScope needs maps, not ${formatValue(value)}`);
  return (isScoped ?? isObject(value)) ? value : undefined;
}

/** Returns the path of `part` in `whole`, comparing by identity. */
function findPath(part: unknown, whole: unknown): PathSegment[] | undefined {
  if (typeof whole !== 'object' || whole === null) return undefined;
  if (whole === part) return [];
  for (const [key, each] of Object.entries(whole)) {
    const rest = findPath(part, each);
    if (rest) return [Array.isArray(whole) ? Number(key) : key, ...rest];
  }
  return undefined;
}

/** lxpod can't verify signatures, so the rule gives an error for any image that it covers. */
export function compileImageVerification(verifications: Rule['verifyImages'] = []): RuleHandler {
  return (scope) => {
    const images = Object.values(scope.read('images') as Images).flatMap((group) => Object.values(group));
    const isCovered = (reference: string): boolean =>
      verifications.some(
        ({ image, imageReferences = image ? [image] : [], skipImageReferences = [] }) =>
          matchesAny(imageReferences, reference) && !matchesAny(skipImageReferences, reference),
      );
    const covered = images.find(({ reference }) => isCovered(reference));
    if (!covered || !scope.object) return [{ status: 'skip', message: 'the rule is about none of the images' }];
    throw new LxpodError(
      'unsupported',
      `lxpod can't verify signatures or attestations, as of ${formatValue(covered.reference)}`,
    );
  };
}

export function checkExclusions(field: Field<Exclusion[] | undefined>): void {
  for (const exclusion of field.items()) {
    exclusion.at('controlName').oneOf(CONTROL_NAMES);
    const { restrictedField, values } = exclusion.value;
    if (!restrictedField !== !values?.length) exclusion.invalid('restrictedField and values go together');
  }
}

/** Checks a Pod Security Standard, except for the controls that the rule or an exception excludes. */
export function compilePodSecurity(field: Field<NonNullable<Validation['podSecurity']>>): RuleHandler {
  const { level, version = 'latest', exclude = [] } = field.value;
  if (!isVersion(version)) field.at('version').invalid('must be latest, or a release such as v1.34');
  checkExclusions(field.at('exclude'));
  return ({ object }, exclusions) => {
    const start = templatePath(object?.kind ?? '');
    if (!object) return [];
    if (!start) return [{ status: 'error', message: `a ${object.kind} has no Pods for podSecurity to check` }];
    const found = applyExclusions(checkPod(valueAt(object, start), { level, version }), exclude);
    if (found.length === 0) return [PASS];
    const left = applyExclusions(found, exclusions);
    if (left.length === 0) return [{ status: 'skip', message: 'exceptions cover what the standard refuses' }];
    const message = `it violates ${describeViolations(left, { level, version })}`;
    return [{ status: 'fail', message, path: [...start, 'spec'] }];
  };
}

const UNMET: RuleOutcome = { status: 'skip', message: 'cel preconditions not met' };

/** The report property that marks a `fail` which was caused by an expression's error. */
export const CEL_ERROR = 'cel.error';

/** Kyverno reports an expression's error in `validate.cel` as a failure. An unsupported feature stays an error. */
function errorToFailure(outcome: RuleOutcome): RuleOutcome {
  const unsupported = 'unsupported' in outcome && outcome.unsupported === true;
  if (outcome.status !== 'error' || unsupported) return outcome;
  return { status: 'fail', message: outcome.message, properties: { [CEL_ERROR]: 'true' } };
}

/** Compiles `validate.cel`, with the rule's `celPreconditions`. */
export function compileCelRule(
  cel: Field,
  options: { preconditions?: Field; message?: string },
): (context: PolicyContext) => RuleOutcome {
  const rule = validateShape(cel, CEL_RULE);
  const conditions = options.preconditions?.value ? validateShape(options.preconditions, NAMED_EXPRESSIONS) : undefined;
  if (conditions) checkNamedExpressions(conditions);
  if (rule) {
    checkValidations(rule.at('expressions'));
    checkNamedExpressions(rule.at('variables'));
    checkAuditAnnotations(rule.at('auditAnnotations'));
    rule.when('paramRef', checkParamRef);
  }
  const { expressions = [], variables, auditAnnotations, paramKind, paramRef } = rule?.value ?? {};
  const validations = expressions.map((each) => ({ ...each, message: each.message || options.message }));
  return (context) => {
    const found = catchAsOutcome(() => resolveParams(context, paramKind, paramRef));
    if ('status' in found) return found;
    let outcome: RuleOutcome = { status: 'pass', message: 'success' };
    for (const params of found) {
      const evaluator = new Evaluator(context, { variables, params });
      outcome = catchAsOutcome(() =>
        evaluator.matches(conditions?.value) ? runValidations(evaluator, { validations, auditAnnotations }) : UNMET,
      );
      if (outcome.status !== 'pass') break;
    }
    return errorToFailure(outcome);
  };
}
