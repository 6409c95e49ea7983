/** Like `Promise.all`, but fails only once all have ended, so that a clean-up never overtakes what it is to undo. */
export async function settleAll<T extends Promise<unknown>[]>(
  ...promises: T
): Promise<{ [K in keyof T]: Awaited<T[K]> }> {
  await Promise.allSettled(promises);
  return Promise.all(promises);
}
