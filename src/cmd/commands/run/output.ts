import type { Writable } from 'node:stream';
import { Field } from '../../../kube/machinery/field.ts';
import { getPodTemplate } from '../../../kube/machinery/pod.ts';
import type { ReplicaSet } from '../../../kube/types/apps.ts';
import type { Job } from '../../../kube/types/batch.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { type LogEntry, NEWLINE } from '../../../node/kubelet/logs/format.ts';
import { ProgressBar } from '../../cli/printers/progress.ts';
import { formatError } from '../../cli/program.ts';

/** Copies a batch of one container's log to the output. It resolves once the reader has taken the batch. */
export type LogWriter = (entries: readonly Pick<LogEntry, 'stream' | 'text'>[]) => Promise<void>;

/** One container's share of a stream. Compared by identity. */
interface Source {
  /** What goes before each line. Empty if the run has only one container. */
  readonly prefix: Buffer;
}

const LINE_BREAK = Buffer.of(NEWLINE);

/** The terminal during a run: the containers' logs, byte for byte, and lxpod's own notes and progress bars. */
export class Output {
  /** Resolves at the first failed write, such as EPIPE. Later writes to that stream are dropped. */
  readonly broken: Promise<Error>;
  readonly progress = new ProgressBar(process.stderr);
  readonly #streams = { stdout: new SharedStream(process.stdout), stderr: new SharedStream(process.stderr) };
  readonly #hasOnePod: boolean;
  readonly #hasOneContainer: boolean;

  /** `workloads` are the run's Pods and workloads. Their sizes decide how lines are prefixed. */
  constructor(workloads: readonly KubeObject[]) {
    this.broken = Promise.race([this.#streams.stdout.broken, this.#streams.stderr.broken]);
    this.#hasOnePod = workloads.length === 1 && workloads.every(hasOnePod);
    this.#hasOneContainer = this.#hasOnePod && workloads.every(hasOneContainer);
  }

  /** Both streams of an init container or a sidecar go to stderr, so that stdout has only the main containers' results. */
  logWriter({ pod, container, isInit }: { pod: string; container: string; isInit: boolean }): LogWriter {
    const label = this.#hasOnePod ? container : `${pod}/${container}`;
    const source = { prefix: Buffer.from(this.#hasOneContainer ? '' : `[${label}] `) };
    return async (entries) => {
      // Consecutive entries of one stream are written together, in turn, so that a terminal shows both streams in order.
      let texts: Buffer[] = [];
      for (const [index, { stream, text }] of entries.entries()) {
        texts.push(text);
        if (entries[index + 1]?.stream === stream) continue;
        await this.#streams[isInit ? 'stderr' : stream].write(source, texts);
        texts = [];
      }
    };
  }

  /** Prints a message or an error of lxpod's own on stderr. */
  readonly note = (message: unknown): void => {
    this.progress.clear();
    process.stderr.write(formatError('lxpod', message));
  };
}

/** Stdout or stderr, shared by all containers. No two containers' prefixed output ends up on one line. */
class SharedStream {
  readonly broken: Promise<Error>;
  readonly #stream: Writable;
  /** The source whose last line has no line break yet. */
  #midLine: Source | undefined;
  #isBroken = false;

  constructor(stream: Writable) {
    this.#stream = stream;
    this.broken = new Promise((resolve) => {
      stream.on('error', (error) => {
        this.#isBroken = true;
        resolve(error);
      });
    });
  }

  /** Each text is a line or a part of one. It resolves when the stream has taken them, which gives backpressure. */
  write(source: Source, texts: readonly Buffer[]): Promise<void> {
    const parts: Buffer[] = [];
    for (const text of texts.filter(({ length }) => length > 0)) {
      if (source.prefix.length > 0 && this.#midLine !== source) {
        if (this.#midLine) parts.push(LINE_BREAK);
        parts.push(source.prefix);
      }
      parts.push(text);
      this.#midLine = text.at(-1) === NEWLINE ? undefined : source;
    }
    if (this.#isBroken || parts.length === 0) return Promise.resolve();
    return new Promise((resolve) => this.#stream.write(Buffer.concat(parts), () => resolve()));
  }
}

function hasOnePod(workload: KubeObject): boolean {
  const { replicas = 1, parallelism = 1, completions = 1 } = (workload as ReplicaSet & Job).spec;
  return workload.kind !== 'CronJob' && [replicas, parallelism, completions].every((count) => count === 1);
}

/** Init containers and sidecars don't count. */
function hasOneContainer(workload: KubeObject): boolean {
  return getPodTemplate(new Field(workload))?.value.spec?.containers.length === 1;
}
