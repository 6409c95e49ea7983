// Simulates the pod worker and the runtime around `computePodActions`. Actions take effect only when a test says so.
import { computePodActions } from '../../../../src/node/kubelet/plan/pod-actions.ts';
import { actionKey } from '../../../../src/node/kubelet/plan/pod-state.ts';
import { generatePodStatus } from '../../../../src/node/kubelet/plan/pod-status.ts';
import { RESTART_STREAK_ANNOTATION } from '../../../../src/node/kubelet/plan/restart.ts';
import { containerResources } from '../../../../src/node/kubelet/runtime-config/cgroups.ts';
import { findContainer, gracePeriodMs } from '../../../../src/node/pod/spec.ts';

export class Simulation {
  now = 1_000_000;
  startTime = this.now;
  sandboxes = [];
  containers = [];
  interrupted = [];
  replaced = new Set();
  /** The names of the containers whose root has a claim. */
  keptRoots = new Set();
  failure;
  stopRequest;
  /** Every container that was ever created, oldest first. */
  history = [];
  #count = 0;

  /** `onLaunch` sees each action before it has any effect. */
  constructor(pod, onLaunch = () => {}) {
    this.pod = pod;
    this.onLaunch = onLaunch;
    this.restartDaemon();
  }

  get wallNow() {
    return this.now;
  }

  toMonotonic = (time) => time;

  /** Forgets what a worker holds only in memory. */
  restartDaemon() {
    const isCutShort = ({ id, state }) => state === 'created' && this.inFlight.has(`start/${id}`);
    this.interrupted.push(...this.containers.filter(isCutShort));
    this.containers = this.containers.filter((each) => !isCutShort(each));
    Object.assign(this, { stoppedSandboxes: new Set(), probes: new Map(), inFlight: new Map(), syncErrors: new Map() });
    this.volumes = 'missing';
    this.step();
  }

  step() {
    for (const { id, state, config } of this.containers) {
      const { startupProbe, readinessProbe } = findContainer(this.pod, config.name).spec;
      if (state !== 'running') this.probes.delete(id);
      else if (!this.probes.has(id) && !this.inFlight.has(`start/${id}`)) {
        this.probes.set(id, { started: !startupProbe, ready: !readinessProbe });
      }
    }
    this.plan = computePodActions(this);
    this.status = generatePodStatus(this, { hostIps: ['192.0.2.2'], messages: new Map(), previous: this.status });
    for (const action of this.plan.actions) {
      this.onLaunch(action, this);
      this.inFlight.set(actionKey(action), action);
      if (action.replace) this.replaced.add(action.id);
    }
    return this;
  }

  running(name) {
    return this.containers.filter(({ state, config }) => state === 'running' && config.name === (name ?? config.name));
  }

  /** Completes an action, or advances it by one stage. A stopped container gets this exit code. */
  advance(action, code = 143) {
    const container = this.containers.find(({ id }) => id === action.id);
    if (action.type === 'start' && container.state === 'created') {
      // The action stays in flight while the postStart hook runs.
      Object.assign(container, { state: 'running', startedAt: this.now });
      return this.step();
    }
    const isHeldBack = action.after?.some((id) => this.running().some((each) => each.id === id));
    if (isHeldBack && this.now < action.killAt) return this;
    this.#apply(action, container, code);
    this.inFlight.delete(actionKey(action));
    this.syncErrors.delete(actionKey(action));
    return this.step();
  }

  #apply(action, container, code) {
    const id = `${action.name ?? 'sandbox'}-${this.#count++}`;
    const spec = action.name && findContainer(this.pod, action.name).spec;
    const effects = {
      'prepare-volumes': () => (this.volumes = 'ready'),
      'remove-volumes': () => (this.volumes = 'removed'),
      'run-sandbox': () => this.sandboxes.unshift({ id, ready: true, ips: ['10.0.0.2'], config: action }),
      'stop-sandbox': () => {
        this.sandboxes.find((each) => each.id === action.id).ready = false;
        this.stoppedSandboxes.add(action.id);
      },
      'remove-sandbox': () => (this.sandboxes = this.sandboxes.filter((each) => each.id !== action.id)),
      create: () => {
        const { name, attempt, streak, sandboxId } = action;
        const resources = containerResources(this.pod, spec);
        const config = {
          name,
          attempt,
          imageName: spec.image,
          resources,
          annotations: { [RESTART_STREAK_ANNOTATION]: String(streak) },
        };
        const root = this.keptRoots.has(name) ? 'kept' : spec.image.startsWith('local/') ? 'instance' : 'layers';
        this.containers.unshift({ id, sandboxId, config, root, state: 'created', createdAt: this.now });
        this.history.push(this.containers[0]);
      },
      start: () => {},
      'keep-root': () => {
        container.root = 'kept';
        this.keptRoots.add(action.name);
      },
      stop: () => container && this.#end(container, code),
      resize: () => container && (container.config.resources = containerResources(this.pod, spec)),
      remove: () => {
        this.containers = this.containers.filter((each) => each !== container);
        this.interrupted = this.interrupted.filter((each) => each.id !== action.id);
      },
      fail: () => (this.failure = { ...action, killAt: this.now + gracePeriodMs(this.pod) }),
    };
    effects[action.type]();
  }

  fail(action, reason = 'Error') {
    this.inFlight.delete(actionKey(action));
    this.syncErrors.set(actionKey(action), { reason, message: 'it failed', retryAt: this.now + 1000 });
    return this.step();
  }

  /** Advances until nothing more can happen without time passing. */
  settle(code) {
    for (let round = 0; round < 200 && this.inFlight.size > 0; round++) {
      for (const [key, action] of new Map(this.inFlight))
        if (this.inFlight.get(key) === action) this.advance(action, code);
    }
    return this;
  }

  exit(container, code) {
    this.#end(container, code);
    return this.step();
  }

  #end(container, code) {
    if (container.exit) return;
    container.state = 'exited';
    container.exit = { code, reason: code === 0 ? 'Completed' : 'Error', finishedAt: this.now };
  }

  probe({ id }, changes) {
    if (this.probes.has(id)) this.probes.set(id, { ...this.probes.get(id), ...changes });
    return this.step();
  }

  wait(ms) {
    this.now += ms;
    return this.step();
  }

  stop(cause, ms = gracePeriodMs(this.pod)) {
    this.stopRequest = { cause, killAt: Math.min(this.now + ms, this.stopRequest?.killAt ?? Infinity) };
    return this.step();
  }

  reboot() {
    for (const container of this.running()) this.#end(container, 255);
    for (const sandbox of this.sandboxes) sandbox.ready = false;
    if (this.stopRequest?.cause === 'shutdown') this.stopRequest = undefined;
    this.restartDaemon();
    return this;
  }
}
