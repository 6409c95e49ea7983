import type { Namespace } from './types.ts';

/**
 * While a Namespace has this annotation, no Pod is placed in it, its workloads' controllers rest, and no probe counts.
 * The value names the command that asked for it. A deleted Namespace loses it once no such command is at work.
 */
export const HOLD_ANNOTATION = 'lxpod.io/hold';

export function getHold(namespace: Namespace | undefined): string | undefined {
  return namespace?.metadata?.annotations?.[HOLD_ANNOTATION];
}
