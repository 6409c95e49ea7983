import { errorMessage } from '../../../base/errors.ts';
import { toMonotonic } from '../../../base/host/clock.ts';
import type { Container } from '../../../runtime/runtime.ts';
import { containerId } from '../life/status.ts';
import type { Health } from '../life/view.ts';
import { containerStatuses, type Member, memberNamed } from '../spec.ts';
import type { PodContext } from '../worker/types.ts';
import { runProbe } from './probe-run.ts';
import { watchProbe } from './probe-watch.ts';

const TITLES = { startupProbe: 'Startup', livenessProbe: 'Liveness', readinessProbe: 'Readiness' } as const;

interface Subject {
  readonly container: Container;
  readonly member: Member;
  /** On the monotonic clock. */
  readonly startedAt: number;
  readonly signal: AbortSignal;
}

/** Probes the running containers of one Pod. */
export class Probers {
  readonly #context: PodContext;
  readonly #onChange: () => void;
  readonly #health = new Map<string, Health>();
  readonly #probing = new Map<string, AbortController>();

  constructor(context: PodContext, onChange: () => void) {
    this.#context = context;
    this.#onChange = onChange;
  }

  /** Makes these the containers that are probed, and returns their health by ID. */
  follow(containers: readonly Container[]): ReadonlyMap<string, Health> {
    for (const id of this.#health.keys()) {
      if (containers.some((each) => each.id === id)) continue;
      this.#probing.get(id)?.abort();
      this.#probing.delete(id);
      this.#health.delete(id);
    }
    for (const container of containers) if (!this.#health.has(container.id)) this.#begin(container);
    return this.#health;
  }

  hookFailed(id: string): void {
    this.#health.set(id, { started: false, ready: false, failed: 'postStart' });
  }

  close(): void {
    this.follow([]);
  }

  #begin(container: Container): void {
    const { pod, host } = this.#context;
    const member = memberNamed(pod, container.config.name);
    if (!member) return;
    // A daemon that restarts goes on from what it last reported, so that no Pod drops out of service meanwhile.
    const reported = containerStatuses(pod.status).find((status) => status.containerID === containerId(container));
    const started = !member.spec.startupProbe || reported?.started === true;
    this.#health.set(container.id, { started, ready: !member.spec.readinessProbe || reported?.ready === true });
    const controller = new AbortController();
    this.#probing.set(container.id, controller);
    const startedAt = toMonotonic(container.startedAt ?? container.createdAt);
    this.#probe({ container, member, startedAt, signal: controller.signal }, started).catch(host.onWarning);
  }

  async #probe(subject: Subject, started: boolean): Promise<void> {
    const set = (changes: Partial<Health>): void => {
      const health = this.#health.get(subject.container.id);
      if (!health || (changes.ready !== undefined && changes.ready === health.ready)) return;
      this.#health.set(subject.container.id, { ...health, ...changes });
      this.#onChange();
    };
    if (!started) {
      const first = await this.#verdicts(subject, 'startupProbe').next();
      if (first.done) return;
      if (!first.value) return set({ failed: 'startupProbe' });
      set({ started: true });
    }
    const followReadiness = async (): Promise<void> => {
      for await (const ready of this.#verdicts(subject, 'readinessProbe')) set({ ready });
    };
    const followLiveness = async (): Promise<void> => {
      for await (const alive of this.#verdicts(subject, 'livenessProbe'))
        if (!alive) return set({ failed: 'livenessProbe' });
    };
    await Promise.all([followReadiness(), followLiveness()]);
  }

  async *#verdicts(
    { container, member, startedAt, signal }: Subject,
    kind: keyof typeof TITLES,
  ): AsyncGenerator<boolean> {
    const probe = member.spec[kind];
    if (!probe) return;
    const isHeld = (): boolean => this.#context.host.isHeld?.(this.#context.pod.metadata.namespace) === true;
    const attempt = async (counts: boolean): Promise<boolean | undefined> => {
      if (isHeld()) return undefined;
      const warn = (text: string): void => {
        if (counts && !signal.aborted)
          this.#context.event('Warning', 'Unhealthy', `${TITLES[kind]} probe ${text}`, member);
      };
      try {
        const failure = await runProbe(this.#context, { probe, id: container.id, spec: member.spec, signal });
        if (isHeld()) return undefined;
        if (failure !== undefined) warn(`failed: ${failure}`);
        return failure === undefined;
      } catch (error) {
        warn(`errored and resulted in unknown state: ${errorMessage(error)}`);
        return undefined;
      }
    };
    yield* watchProbe({ probe, startedAt, isEager: kind !== 'livenessProbe', attempt, signal });
  }
}
