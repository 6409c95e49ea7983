// Publishes the durations of operations for metrics. Only the daemon subscribes, so other commands load no library.
import { channel } from 'node:diagnostics_channel';
import { type ErrorCode, LxpodError } from './errors.ts';

type OperationResult = 'ok' | ErrorCode;

/** The labels of each timing. Their values come from small fixed sets, and never from a client's input. */
export interface TimingLabels {
  readonly cri: { readonly method: string; readonly code: string };
  readonly api: { readonly verb: string; readonly resource: string; readonly code: number };
  readonly runtime: { readonly scope: string; readonly operation: string; readonly result: OperationResult };
  readonly podStart: { readonly scope: string };
  readonly engine: { readonly method: string; readonly resource: string; readonly result: OperationResult };
  readonly pull: { readonly result: OperationResult };
}

export type TimingName = keyof TimingLabels;

/** An add-on's gauge, which is exported as `lxpod_NAME`. `read` returns all its current series. */
export interface GaugeSource {
  readonly name: string;
  readonly help: string;
  readonly labelNames: string[];
  read(): { labels: Record<string, string>; value: number }[];
}

const getChannel = (name: TimingName): ReturnType<typeof channel> => channel(`lxpod.${name}`);

/** Publishes an operation that has just ended. `startTime` is from `performance.now()`. */
export function publishTiming<N extends TimingName>(name: N, startTime: number, labels: TimingLabels[N]): void {
  getChannel(name).publish({ labels, seconds: (performance.now() - startTime) / 1000 });
}

/** Runs `task`, and publishes its duration and result. */
export async function timed<N extends 'runtime' | 'engine' | 'pull', T>(
  name: N,
  labels: Omit<TimingLabels[N], 'result'>,
  task: () => Promise<T>,
): Promise<T> {
  const startTime = performance.now();
  let result: OperationResult = 'ok';
  try {
    return await task();
  } catch (error) {
    result = error instanceof LxpodError ? error.code : 'failed';
    throw error;
  } finally {
    publishTiming(name, startTime, { ...labels, result } as TimingLabels[N]);
  }
}

/** Calls `listener` for each such timing in this process, until the returned function is called. */
export function subscribeToTiming<N extends TimingName>(
  name: N,
  listener: (labels: TimingLabels[N], seconds: number) => void,
): () => void {
  const source = getChannel(name);
  const onMessage = (message: unknown): void => {
    const { labels, seconds } = message as { labels: TimingLabels[N]; seconds: number };
    listener(labels, seconds);
  };
  source.subscribe(onMessage);
  return () => source.unsubscribe(onMessage);
}
