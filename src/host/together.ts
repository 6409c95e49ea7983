/** Like `Promise.all`, but fails only once all have ended, so that a clean-up never overtakes what it is to undo. */
export async function together(...works: Promise<unknown>[]): Promise<void> {
  for (const result of await Promise.allSettled(works)) if (result.status === 'rejected') throw result.reason;
}
