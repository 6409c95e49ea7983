/** The upper bounds of the histogram of durations, in seconds. They are Prometheus' defaults, as under kubelet. */
export const PROBE_BUCKETS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10];

/** Counts one of a container's probes over all its runs, for `/metrics/probes`. */
export class ProbeCounter {
  readonly container: string;
  /** `Startup`, `Liveness` or `Readiness`. */
  readonly type: string;
  readonly results = { successful: 0, failed: 0, unknown: 0 };
  buckets = PROBE_BUCKETS.map(() => 0);
  seconds = 0;

  constructor(container: string, type: string) {
    this.container = container;
    this.type = type;
  }

  count(result: keyof ProbeCounter['results'], seconds: number): void {
    this.results[result]++;
    this.buckets = PROBE_BUCKETS.map((bound, index) => (this.buckets[index] ?? 0) + (seconds <= bound ? 1 : 0));
    this.seconds += seconds;
  }
}
