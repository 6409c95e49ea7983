/** Like `Promise.all`, but fails only once all have ended, so that a clean-up never overtakes what it is to undo. */
export async function together<T extends Promise<unknown>[]>(...works: T): Promise<{ [K in keyof T]: Awaited<T[K]> }> {
  await Promise.allSettled(works);
  return Promise.all(works);
}
