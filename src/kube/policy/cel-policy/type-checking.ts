import { checkExpression } from '../../cel/checker.ts';
import { ENVELOPE, type Resource } from '../../machinery/schema/schema.ts';
import type { CelPolicySpec } from './spec.ts';

/** Returns a ValidatingAdmissionPolicy's `status.typeChecking.expressionWarnings`. A wildcard matches no kind here. */
export function checkPolicyTypes(
  { matchConstraints, validations = [] }: CelPolicySpec,
  served: readonly Resource[],
): { fieldRef: string; warning: string }[] {
  const matched = served.filter(({ group, version, plural }) =>
    matchConstraints?.resourceRules?.some(
      (rule) =>
        rule.apiGroups?.includes(group) && rule.apiVersions?.includes(version) && rule.resources?.includes(plural),
    ),
  );
  const describeErrors = (source: string): string[] =>
    matched.flatMap(({ group, version, kind, schema }) => {
      const object = schema.properties ? { ...schema, properties: { ...schema.properties, ...ENVELOPE } } : schema;
      const { errors } = checkExpression(source, { object, oldObject: object });
      return errors.map((error) => `${group}/${version}, Kind=${kind}: ${error}`);
    });
  return validations.flatMap((validation, index) =>
    (['expression', 'messageExpression'] as const).flatMap((key) => {
      const warning = validation[key] && describeErrors(validation[key]).join('\n');
      return warning ? { fieldRef: `spec.validations[${index}].${key}`, warning } : [];
    }),
  );
}
