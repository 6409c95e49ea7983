import type { Field } from '../../manifest/field.ts';
import { isObject } from '../../manifest/json.ts';
import type { AnyObject, Policy } from '../types.ts';
import { type Outcome, createPhase, readPolicySpec } from './kyverno-policy.ts';
import { generate } from './lookups.ts';
import { checkExpression, type Evaluator } from './session.ts';
import { type Generation, SPECS } from './specs.ts';
import { compileTemplate } from './template.ts';
import { evaluateAuditAnnotations } from './verdicts.ts';

function compileGeneration(generation: Field<Generation>): (evaluator: Evaluator) => unknown {
  const { expression = '' } = generation.value;
  const template = generation.get('template');
  if (Boolean(expression) === Boolean(template)) generation.invalid('must have either an expression or a template');
  if (!template) {
    if (expression) checkExpression(generation.at('expression'));
    return (evaluator) => evaluator.evaluate(expression);
  }
  const render = compileTemplate(template);
  return (evaluator) => {
    for (const object of render(evaluator)) {
      const namespace = isObject(object) && isObject(object.metadata) ? object.metadata.namespace : undefined;
      generate(evaluator.state, typeof namespace === 'string' ? namespace : '', [object]);
    }
  };
}

export function compileGeneratingPolicy(field: Field<AnyObject>): Policy | undefined {
  const read = readPolicySpec(field, SPECS.GeneratingPolicy);
  if (!read) return undefined;
  const [source, spec] = [field.value, read.value];
  const generations = read.list('generate').map(compileGeneration);
  const synchronize = spec.evaluation?.synchronize?.enabled ?? false;
  const body = (evaluator: Evaluator): Outcome[] => {
    for (const run of generations) run(evaluator);
    const { generated } = evaluator.state;
    return [
      {
        status: 'pass',
        message: 'success',
        generated,
        synchronize,
        ...evaluateAuditAnnotations(evaluator, spec.auditAnnotations),
      },
    ];
  };
  return { role: 'policy', source, generate: createPhase({ source, spec, body }) };
}
