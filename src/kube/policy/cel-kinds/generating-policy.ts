import type { Field } from '../../manifest/field.ts';
import { isObject } from '../../manifest/json.ts';
import type { AnyObject, Policy } from '../types.ts';
import { type Outcome, phaseOf, readPolicy } from './kyverno-policy.ts';
import { generate } from './lookups.ts';
import { checkExpression, type Session } from './session.ts';
import { type Generation, SPECS } from './specs.ts';
import { compileTemplate } from './template.ts';
import { propertiesOf } from './verdicts.ts';

function compileGeneration(generation: Field<Generation>): (session: Session) => unknown {
  const { expression = '' } = generation.value;
  const template = generation.get('template');
  if (Boolean(expression) === Boolean(template)) generation.invalid('must have either an expression or a template');
  if (!template) {
    if (expression) checkExpression(generation.at('expression'));
    return (session) => session.evaluate(expression);
  }
  const render = compileTemplate(template);
  return (session) => {
    for (const object of render(session)) {
      const namespace = isObject(object) && isObject(object.metadata) ? object.metadata.namespace : undefined;
      generate(session.host, typeof namespace === 'string' ? namespace : '', [object]);
    }
  };
}

export function compileGeneratingPolicy(field: Field<AnyObject>): Policy | undefined {
  const read = readPolicy(field, SPECS.GeneratingPolicy);
  if (!read) return undefined;
  const [source, spec] = [field.value, read.value];
  const generations = read.list('generate').map(compileGeneration);
  const synchronize = spec.evaluation?.synchronize?.enabled ?? false;
  const body = (session: Session): Outcome[] => {
    for (const run of generations) run(session);
    const { generated } = session.host;
    return [
      { status: 'pass', message: 'success', generated, synchronize, ...propertiesOf(session, spec.auditAnnotations) },
    ];
  };
  return { role: 'policy', source, generate: phaseOf({ source, spec, body }) };
}
