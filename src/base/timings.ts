// How any part of lxpod tells of work that has ended. Only the daemon listens, so other commands load nothing for it.
import { channel } from 'node:diagnostics_channel';
import { type ErrorCode, LxpodError } from './errors.ts';

export type Result = 'ok' | ErrorCode;

/** The labels of each kind of work. Each has a few values that lxpod's code names, and never a client's text. */
export interface Labels {
  readonly cri: { readonly method: string; readonly code: string };
  readonly api: { readonly verb: string; readonly resource: string; readonly code: number };
  readonly runtime: { readonly scope: string; readonly operation: string; readonly result: Result };
  readonly podStart: { readonly scope: string };
  readonly engine: { readonly method: string; readonly resource: string; readonly result: Result };
  readonly pull: { readonly result: Result };
}

export type Work = keyof Labels;

const channelOf = (work: Work): ReturnType<typeof channel> => channel(`lxpod.${work}`);

/** `began` is from `performance.now()`. */
export function finished<W extends Work>(work: W, began: number, labels: Labels[W]): void {
  channelOf(work).publish({ labels, seconds: (performance.now() - began) / 1000 });
}

/** Runs `task`, and tells how long it took and how it ended. */
export async function timed<W extends Work, T>(
  work: W,
  labels: (result: Result) => Labels[W],
  task: () => Promise<T>,
): Promise<T> {
  const began = performance.now();
  let result: Result = 'ok';
  try {
    return await task();
  } catch (error) {
    result = error instanceof LxpodError ? error.code : 'failed';
    throw error;
  } finally {
    finished(work, began, labels(result));
  }
}

/** Calls `listener` for all such work in this process, until the returned function is called. */
export function onFinished<W extends Work>(
  work: W,
  listener: (labels: Labels[W], seconds: number) => void,
): () => void {
  const source = channelOf(work);
  const hear = (message: unknown): void => {
    const { labels, seconds } = message as { labels: Labels[W]; seconds: number };
    listener(labels, seconds);
  };
  source.subscribe(hear);
  return () => source.unsubscribe(hear);
}
