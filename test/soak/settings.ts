// scripts/soak sets these. Without them, the tests take their short form.
const { env } = process;

export const FULL = Boolean(env.SOAK_FULL);
export const KUBELET = Boolean(env.SOAK_KUBELET);
export const SEED = Number(env.SOAK_SEED ?? 1);
export const KILLS = Number(env.SOAK_KILLS ?? (FULL ? 200 : 4));
export const LIVES = Number(env.SOAK_LIVES ?? (FULL ? 1000 : 0));
export const STEPS = Number(env.SOAK_STEPS ?? (FULL ? 300 : 18));
/** How many churn Pods run at once. Under kubelet, a Pod spends most of its life waiting for the next sync. */
export const CONCURRENCY = FULL ? (KUBELET ? 8 : 4) : 2;
