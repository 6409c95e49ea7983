// Sound policies, each with one change that opens a hole, and the type of finding that should show it.
import { FIRST } from './weakened/first.ts';
import { SECOND } from './weakened/second.ts';

export const WEAKENED = [...FIRST, ...SECOND].map(({ change, ...each }) => {
  const weak = each.sound.replace(...change);
  if (weak === each.sound) throw new Error(`the change of "${each.name}" changes nothing`);
  return { against: each.type === 'standard' ? 'baseline' : undefined, ...each, weak };
});

const isAdverse = ({ status }) => status !== 'pass' && status !== 'skip';

/** Whether `apply` confirms a finding. It returns an object's results, validation errors and mutated form. */
export function confirms({ type, object, refused, policy }, apply) {
  const { results, faults, mutated } = apply(object);
  const admitted = !results.some(isAdverse);
  if (type === 'never-fires') return results.every((each) => each.policy !== policy || !isAdverse(each));
  if (type === 'moved') return admitted && apply(refused).results.some(({ status }) => status === 'fail');
  if (type === 'error')
    return results.some(({ status, message }) => status === 'error' || message.includes('resulted in error'));
  if (type === 'invalid-mutation') return faults.length > 0;
  if (type === 'unstable-mutation') return apply(mutated).mutated !== undefined;
  return admitted;
}
