// Implements `Runtime.runSandbox`. It writes the record, starts the pause process, and attaches the network. A sandbox
// needs no instance in the engine.
import { randomBytes } from 'node:crypto';
import { settleAll } from '../../base/concurrency.ts';
import { LxpodError } from '../../base/errors.ts';
import { bootId } from '../../base/host/process.ts';
import { podInterfaceName } from '../cards/plan.ts';
import type { CardPlan } from '../cards/types.ts';
import { setLimits, setPidsLimit, validateLimits } from '../cgroups/limits.ts';
import { sandboxCgroup } from '../cgroups/paths.ts';
import { ensurePodsCgroup } from '../cgroups/pods-cgroup.ts';
import type { Attachment } from '../cni/types.ts';
import type { SandboxConfig } from '../config.ts';
import { step } from '../shim/steps.ts';
import { resolveEngineFeatures } from '../spec/engine-features.ts';
import { defaultSysctlSteps, sysctlSteps, writeSandboxFiles } from '../spec/sandbox.ts';
import type { SandboxRecord } from '../store/records.ts';
import { type Context, nextCreationTime } from './context.ts';
import { startPause } from './pause.ts';
import { planSandboxCards } from './sandbox-card-claims.ts';
import { attachCards } from './sandbox-cards.ts';
import { attachNetwork } from './sandbox-network.ts';
import { destroySandbox, removeUnfinishedSandbox } from './sandbox-stop.ts';

export async function runSandbox(context: Context, config: SandboxConfig): Promise<SandboxRecord> {
  // These are called only to validate the configuration before anything is created.
  sysctlSteps(config);
  validateLimits(context.cgroups, config.limits ?? {});
  const { profiles } = await resolveEngineFeatures(context, config);
  const cards = await planSandboxCards(context, config, profiles);
  const duplicate = findDuplicate(context, config);
  if (duplicate) await removeUnfinishedSandbox(context, duplicate.id);
  const id = randomBytes(32).toString('hex');
  const sandbox: SandboxRecord = {
    id,
    state: 'starting',
    config,
    createdAt: nextCreationTime(context, config.uid),
    bootId: bootId(),
    cgroup: sandboxCgroup(context.cgroupDriver, id, config.cgroupParent),
    attachment: config.hostNetwork ? undefined : await buildAttachment(context, id, config, cards),
  };

  return context.sandboxes.withLock(id, async () => {
    checkNoDuplicate(context, config);
    try {
      await context.sandboxes.add(sandbox);
      const ready = await setUpSandbox(context, sandbox, cards);
      context.emit({ type: 'created', sandboxId: id });
      context.emit({ type: 'started', sandboxId: id });
      return ready;
    } catch (error) {
      await destroySandbox(context, id).catch(context.onWarning);
      throw error;
    }
  });
}

async function buildAttachment(
  context: Context,
  sandboxId: string,
  config: SandboxConfig,
  cards: readonly CardPlan[],
): Promise<Attachment> {
  const { name, namespace, uid, annotations = {}, ports = [] } = config;
  return {
    network: await context.network.currentConfig(),
    sandboxId,
    ifName: podInterfaceName(cards),
    pod: { name, namespace, uid },
    annotations,
    ports,
  };
}

function findDuplicate(context: Context, config: SandboxConfig): SandboxRecord | undefined {
  const key = ({ name, namespace, uid, attempt = 0 }: SandboxConfig): string =>
    JSON.stringify([name, namespace, uid, attempt]);
  return context.sandboxes.list().find((other) => other.config.uid === config.uid && key(other.config) === key(config));
}

/** Kubelet repeats a call that timed out, and must not get a second sandbox. */
function checkNoDuplicate(context: Context, config: SandboxConfig): void {
  const duplicate = findDuplicate(context, config);
  if (duplicate)
    throw new LxpodError(
      'exists',
      `the Pod ${config.namespace}/${config.name} already has the sandbox ${duplicate.id}`,
    );
}

async function setUpSandbox(
  context: Context,
  sandbox: SandboxRecord,
  cards: readonly CardPlan[],
): Promise<SandboxRecord> {
  const { id, config, attachment } = sandbox;
  if (!config.cgroupParent) await ensurePodsCgroup(context.cgroupDriver, context.cgroups);
  const pause = await startPause(context, sandbox);
  await context.sandboxes.update(id, { holder: pause });
  const setUpNetwork = async (): Promise<void> => {
    if (!attachment) return;
    const attached = await attachNetwork(context, attachment, pause);
    context.sandboxes.updateInMemory(id, { attached });
  };
  const setUpCgroupAndFiles = async (): Promise<void> => {
    await context.cgroups.delegate(sandbox.cgroup);
    setPidsLimit(context.cgroups, sandbox.cgroup, context.podPids);
    await setLimits(context.cgroups, sandbox.cgroup, config.limits ?? {});
    const links = { pod: podInterfaceName(cards), cards: cards.map(({ name }) => name) };
    writeSandboxFiles(context.sandboxes.directoryOf(id), config, links);
  };
  const setDefaultSysctls = async (): Promise<void> => {
    if (!config.hostNetwork) await context.spawner.runSteps([step.target(pause), ...defaultSysctlSteps(config)]);
  };
  await settleAll(setUpNetwork(), setUpCgroupAndFiles(), setDefaultSysctls());
  if (cards.length > 0) await attachCards(context, id, cards, pause);

  // The Pod's own sysctls come after the network, because one may name eth0.
  const sysctls = sysctlSteps(config);
  if (sysctls.length > 0) await context.spawner.runSteps([step.target(pause), step.targetUserNamespace(), ...sysctls]);
  return context.sandboxes.update(id, { state: 'ready' });
}
