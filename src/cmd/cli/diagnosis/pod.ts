// Explains in plain words why a Pod isn't running or isn't ready, and what to do about it.
import type { Client } from '../../../client/client.ts';
import { listEventsOf } from '../../../client/events.ts';
import { hasReason } from '../../../client/status-error.ts';
import { type Event, type Pod, PVCS } from '../../../kube/types/core.ts';
import { PODS_HEALTH_PATH } from '../../../kube/types/lxpod.ts';
import { findTrueCondition, type Part } from '../../../kube/types/meta.ts';
import { getPvcName } from '../../../kube/types/storage.ts';
import type { ContainerStatus } from '../../../node/pod/spec.ts';
import { containersOf } from '../resource/pods.ts';

interface Evidence {
  readonly pod: Pod;
  /** The Pod's Events, oldest first. */
  readonly events: readonly Event[];
  /** The result of `getOutage`. */
  readonly outage?: string;
  readonly pvcProblems?: readonly string[];
}

interface Diagnosis {
  readonly heading: "Why it isn't running" | "Why it isn't ready";
  readonly lines: string[];
}

type Termination = Part<ContainerStatus['state'], 'terminated'>;

const EXIT_CODES: Readonly<Record<number, string>> = {
  126: "its command can't be run",
  127: 'its command was not found',
  137: 'it was killed',
  139: 'it crashed with a segmentation fault',
  143: 'it was told to stop',
};

export async function gatherEvidence(client: Client, pod: Pod): Promise<Evidence> {
  const pvcProblems = awaitsPvc(pod) ? await findPvcProblems(client, pod) : [];
  return { pod, events: await listEventsOf(client, pod), outage: await getOutage(client), pvcProblems };
}

export function awaitsPvc({ status }: Pod): boolean {
  const message = status?.conditions?.find(({ type }) => type === 'PodScheduled')?.message ?? '';
  return /unbound immediate PersistentVolumeClaims|persistentvolumeclaim ".*" not found/.test(message);
}

export async function findPvcProblems(client: Client, pod: Pod): Promise<string[]> {
  const { items: pvcs } = await client.resource(PVCS, pod.metadata?.namespace).list();
  const problems = (pod.spec?.volumes ?? []).map(async (volume) => {
    const name = getPvcName(pod, volume);
    const pvc = pvcs.find(({ metadata }) => metadata?.name === name);
    if (!name || pvc?.status?.phase === 'Bound') return [];
    if (!pvc && !volume.ephemeral) return [`Its claim "${name}" does not exist.`];
    // If an ephemeral volume's PVC could not be created, the Event is on the Pod.
    const warnings = (await listEventsOf(client, pvc ?? pod)).filter(isSetupWarning);
    return warnings.slice(-1).map(({ message }) => `Its claim "${name}" has no volume: ${message}`);
  });
  return (await Promise.all(problems)).flat();
}

/** Returns `undefined` for a Pod that is running and ready. */
export function diagnosePod(evidence: Evidence): Diagnosis | undefined {
  const stopped = whyNotRunning(evidence);
  if (stopped.length > 0) return { heading: "Why it isn't running", lines: stopped };
  const lines = whyNotReady(evidence);
  return lines.length > 0 ? { heading: "Why it isn't ready", lines } : undefined;
}

function whyNotRunning(evidence: Evidence): string[] {
  const { pod, events, outage, pvcProblems = [] } = evidence;
  const { metadata = {}, spec, status = {} } = pod;
  if (metadata.deletionTimestamp && !metadata.deletionGracePeriodSeconds) {
    return [`It is deleted, and stays until these finalizers are removed: ${metadata.finalizers?.join(', ')}.`];
  }
  if (status.phase === 'Succeeded') return ['It has finished: every container exited with code 0.'];
  if (status.phase !== 'Failed') {
    if (outage)
      return [`The daemon can't run Pods: ${asSentence(outage)}`, '`lxpod doctor` says what this machine lacks.'];
    if (metadata.deletionTimestamp)
      return [`It is being deleted. Its containers have ${metadata.deletionGracePeriodSeconds}s to stop.`];
    if (!spec?.nodeName) return [...whyNotScheduled(pod), ...pvcProblems];
  }
  const containers = statusesOf(pod);
  const lines = containers.flatMap((container) => explainContainer(container, evidence));
  if (status.phase === 'Failed') {
    const why = status.message ? `: ${asSentence(status.message)}` : ', and is not started again.';
    if (status.message?.match(/node was low on|node had condition/))
      return [
        `It was evicted${why}`,
        '`lxpod doctor` shows which threshold is met, and `lxpod serve --eviction-hard` sets them.',
      ];
    return [`It has failed${why}`, ...lines];
  }
  if (lines.length > 0 || status.phase === 'Running') return lines;
  const waitingMessage = containers.find(({ state }) => state?.waiting?.message)?.state?.waiting?.message;
  const warning = waitingMessage ?? events.findLast(isSetupWarning)?.message;
  if (warning) return [`It can't be set up: ${asSentence(warning)}`];
  const last = events.at(-1)?.message;
  return [`It is still starting${last ? `. The last step: ${asSentence(last)}` : '.'}`];
}

function whyNotScheduled({ spec, status }: Pod): string[] {
  const gates = spec?.schedulingGates?.map(({ name }) => name);
  if (gates) return [`It waits until its scheduling gates are removed: ${gates.join(', ')}.`];
  const message = status?.conditions?.find(({ type }) => type === 'PodScheduled')?.message;
  if (!message) return ['It has not been placed on this machine yet.'];
  const advice = [
    /Insufficient|Too many/.test(message) &&
      'Lower its requests, or delete other Pods. `lxpod describe node` shows what is taken.',
    /Insufficient \S+\//.test(message) && 'A device needs its plugin, which must be running and report it as healthy.',
    /node affinity\/selector/.test(message) &&
      '`lxpod label node --all KEY=VALUE` gives this machine a label that the Pod asks for.',
    /-pressure:/.test(message) && 'Free some, or lower the threshold with `lxpod serve --eviction-hard`.',
    /free ports/.test(message) && 'Another Pod has one of its host ports.',
  ];
  return [`This machine can't take it: ${asSentence(message)}`, ...advice.filter((line) => line !== false)];
}

function explainContainer(status: ContainerStatus, evidence: Evidence): string[] {
  const { name, state = {}, lastState, restartCount } = status;
  const { metadata, spec } = evidence.pod;
  const init = spec?.initContainers?.find((container) => container.name === name);
  const subject = `${init ? 'Init container' : 'Container'} "${name}"`;
  const logs = `lxpod logs ${metadata?.name} -c ${name}${metadata?.namespace === 'default' ? '' : ` -n ${metadata?.namespace}`}`;
  const { image, resources } = containersOf(evidence.pod).find((container) => container.name === name) ?? {};
  const ended = (termination: Termination): string => describeTermination(termination, resources?.limits?.memory);
  if (state.running) {
    return init && !init.restartPolicy
      ? [`${subject} is still running, and the others wait for it. \`${logs}\` shows its output.`]
      : [];
  }
  if (state.terminated) {
    const mustRestart = !init && spec?.restartPolicy === 'Always';
    const isFine =
      state.terminated.exitCode === 0 ? !mustRestart : init?.restartPolicy && evidence.pod.status?.phase === 'Failed';
    return isFine ? [] : [`${subject} ${ended(state.terminated)} \`${logs}\` shows its output.`];
  }
  const { reason, message = '' } = state.waiting ?? {};
  switch (reason) {
    case undefined:
    case 'ContainerCreating':
    case 'PodInitializing':
      return [];
    case 'ErrImagePull':
    case 'ImagePullBackOff': {
      const cause = lastMessage(evidence, name, /^Failed to pull/) ?? message;
      return [
        `${subject} can't get its image ${image}: ${asSentence(cause.replace(/^Failed to pull image "[^"]*": /, ''))}`,
        "Check the image's name, and imagePullSecrets if it is private. The pull is tried again.",
      ];
    }
    case 'ErrImageNeverPull':
      return [
        `${subject} needs the image ${image}, which is not on this machine, and its imagePullPolicy is Never.`,
        '`lxpod image pull` or `lxpod image import` fetches it.',
      ];
    case 'CrashLoopBackOff': {
      const killed = lastMessage(evidence, name, /^(Liveness|Startup) probe/);
      return [
        `${subject} keeps ending, and waits longer before each restart (${restartCount} so far).`,
        ...(lastState?.terminated ? [`The last time it ${ended(lastState.terminated)}`] : []),
        ...(killed ? [asSentence(killed)] : []),
        `\`${logs}\` shows its output.`,
      ];
    }
    default:
      return [`${subject} can't start: ${asSentence(message || reason)}`];
  }
}

function describeTermination({ reason, exitCode, message }: Termination, memoryLimit: string | undefined): string {
  if (reason === 'OOMKilled')
    return `was killed for using more memory than ${memoryLimit ? `its limit of ${memoryLimit}` : 'there was'}.`;
  if (reason === 'StartError') return `could not be started: ${asSentence(message ?? reason)}`;
  if (exitCode === 0)
    return 'exited with code 0. A command that is meant to end needs restartPolicy Never or OnFailure.';
  return `exited with code ${exitCode}${EXIT_CODES[exitCode] ? `, which usually means that ${EXIT_CODES[exitCode]}` : ''}.`;
}

function whyNotReady(evidence: Evidence): string[] {
  const { pod } = evidence;
  const unready = statusesOf(pod).filter(({ state, ready }) => state?.running && !ready);
  const probes = unready.map(({ name, started }) => {
    const probe = started === false ? 'Startup' : 'Readiness';
    const failure = lastMessage(evidence, name, new RegExp(`^${probe}`)) ?? 'None has failed yet';
    return `Container "${name}" has not passed its ${probe.toLowerCase()} probe. ${asSentence(failure)}`;
  });
  const gates = (pod.spec?.readinessGates ?? [])
    .filter(({ conditionType }) => !findTrueCondition(pod, conditionType))
    .map(({ conditionType }) => `Its readiness gate ${conditionType} has not been set to True.`);
  return [...probes, ...gates];
}

/** The latest message about a container that matches `pattern`. */
function lastMessage({ events }: Evidence, container: string, pattern: RegExp): string | undefined {
  const about = events.filter(({ involvedObject }) => involvedObject.fieldPath?.endsWith(`{${container}}`));
  return about.findLast(({ message = '' }) => pattern.test(message))?.message;
}

export function isSetupWarning({ type, reason }: Event): boolean {
  return type === 'Warning' && reason !== 'FailedScheduling';
}

/** Ephemeral containers are left out, because they never keep a Pod from running. */
export function statusesOf({ status }: Pod): ContainerStatus[] {
  return [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
}

function asSentence(text: string): string {
  return `${text.trim().replace(/\s+/g, ' ').replace(/[.:]$/, '')}.`;
}

/** The reason why the daemon can't run any Pod, such as a stopped engine, or `undefined` if it can. */
export async function getOutage(client: Client): Promise<string | undefined> {
  try {
    (await client.stream({ path: PODS_HEALTH_PATH })).resume();
    return undefined;
  } catch (error) {
    return hasReason(error, 'ServiceUnavailable') ? error.message : undefined;
  }
}
