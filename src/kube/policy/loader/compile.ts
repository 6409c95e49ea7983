import { isObject, stringifyJson } from '../../../base/json.ts';
import { Field, type FieldError } from '../../machinery/field.ts';
import { MAX_OBJECT_BYTES, formatMebibytes } from '../../machinery/limits.ts';
import { didYouMean } from '../../machinery/suggest.ts';
import type { PolicySet } from '../engine/engine.ts';
import { splitApiVersion } from '../engine/request.ts';
import type { AnyObject, Attachment, Policy } from '../engine/types.ts';
import { POLICY_KINDS, findPolicyKind } from './kinds.ts';
import { confineToNamespace } from './restrict.ts';

export interface CompileResult {
  /** Undefined if there are errors. */
  readonly compiled?: Policy | Attachment;
  readonly errors: FieldError[];
}

const KYVERNO_GROUPS = ['kyverno.io', 'policies.kyverno.io', 'json.kyverno.io'];

/**
 * Whether an object is a policy, an exception or a binding. This includes Kyverno's kinds that the engine doesn't
 * support.
 */
export function isPolicyObject(object: AnyObject): boolean {
  return (
    findPolicyKind(object) !== undefined || KYVERNO_GROUPS.includes(splitApiVersion(String(object.apiVersion)).group)
  );
}

/** Validates and compiles a policy, an exception or a binding. A namespaced policy is confined to its namespace. */
export function compilePolicyObject(object: AnyObject): CompileResult {
  const root = new Field(object);
  const { errors } = root;
  const kind = findPolicyKind(object);
  if (!kind) {
    const hint = didYouMean(
      String(object.kind),
      POLICY_KINDS.map((each) => each.kind),
    );
    const other = POLICY_KINDS.find((each) => each.kind === object.kind);
    const place = other && `Its apiVersion is ${other.group}/${other.versions[0]}.`;
    root
      .at('kind')
      .report('NotSupported', `lxpod can't evaluate a ${object.kind} of ${object.apiVersion}`, place ?? hint);
    return { errors };
  }
  root.at('apiVersion').oneOf(kind.versions.map((version) => `${kind.group}/${version}`));
  const { name, generateName } = isObject(object.metadata) ? object.metadata : {};
  if (typeof (name ?? generateName) !== 'string') root.at('metadata').at('name').required();
  if (stringifyJson(object).length > MAX_OBJECT_BYTES)
    root.invalid(`a policy may have ${formatMebibytes(MAX_OBJECT_BYTES)} at most`);
  const compiled = errors.length === 0 ? kind.compile(root) : undefined;
  if (errors.length > 0) return { errors };
  return { compiled: kind.namespaced && compiled?.role === 'policy' ? confineToNamespace(compiled) : compiled, errors };
}

/** Separates policies from attachments. The order is kept, because mutations run in that order. */
export function toPolicySet(parts: readonly (Policy | Attachment)[]): PolicySet {
  return {
    policies: parts.filter((part) => part.role === 'policy'),
    attachments: parts.filter((part) => part.role === 'attachment'),
  };
}
