import type { Context } from './context.ts';

/**
 * The `createdAt` of a Pod's next sandbox or container. Kubelet and lxpod tell the latest by that time, so it keeps rising
 * when the clock is set back.
 */
export function nextCreationTime({ sandboxes, containers }: Context, podUid: string): number {
  const own = sandboxes.list().filter(({ config }) => config.uid === podUid);
  const inside = containers.list().filter(({ sandboxId }) => own.some(({ id }) => id === sandboxId));
  return Math.max(Date.now(), ...[...own, ...inside].map(({ createdAt }) => createdAt + 1));
}
