import type { PolicyResult } from './admit.ts';

interface Flags {
  generateExisting?: boolean;
  generateExistingOnPolicyUpdate?: boolean;
  mutateExistingOnPolicyUpdate?: boolean;
}

interface Spec extends Flags {
  rules?: { name: string; generate?: Flags; mutate?: Flags }[];
  evaluation?: Partial<Record<'generateExisting' | 'mutateExisting', { enabled?: boolean }>>;
}

/** Whether the rule behind a result of the `generate` phase also acts on objects that are older than its policy. */
export function appliesToExisting({ policy, rule, target }: PolicyResult): boolean {
  const { rules, evaluation, ...flags } = policy.source['spec'] as Spec;
  if (!rules) return evaluation?.[target ? 'mutateExisting' : 'generateExisting']?.enabled ?? false;
  const { generate, mutate } = rules.find(({ name }) => name === rule) ?? {};
  if (mutate) return mutate.mutateExistingOnPolicyUpdate ?? flags.mutateExistingOnPolicyUpdate ?? false;
  return generate?.generateExisting ?? flags.generateExisting ?? flags.generateExistingOnPolicyUpdate ?? false;
}
