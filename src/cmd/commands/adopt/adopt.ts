import { resolve } from 'node:path';
import { adopt, type Adoption, checkAdoption } from '../../../addons/adopt/adopt.ts';
import { getAdoptable, inspectOriginal } from '../../../addons/adopt/engine/original.ts';
import { formatManifest } from '../../../addons/adopt/plan/manifest.ts';
import { planAdoption } from '../../../addons/adopt/plan/plan.ts';
import { pathsFromEnv } from '../../../base/host/paths.ts';
import { DEFAULT_PROJECT } from '../../../runtime/engine/discover.ts';
import { isTrue } from '../../../runtime/engine/project.ts';
import { connectToEngine } from '../../../runtime/service/snapshots.ts';
import type { DryRunStrategy } from '../../cli/flags.ts';
import { printLine, printNotice, printWarning } from '../../cli/messages.ts';
import { withClient } from '../../cli/resource/connect.ts';
import { checkName, runTask, untilInterrupted } from '../backup/task.ts';

export interface AdoptFlags {
  readonly project: string;
  readonly namespace?: string;
  readonly name?: string;
  readonly output?: string;
  readonly dryRun: DryRunStrategy;
}

export async function adoptInstance(name: string, flags: AdoptFlags): Promise<void> {
  if (flags.name !== undefined) checkName('machine', flags.name);
  // The daemon says which engine is lxpod's.
  const own = await withClient(() => connectToEngine(pathsFromEnv()));
  const source = own.inProject(flags.project);
  const instance = await getAdoptable(source, name);
  const plan = planAdoption(await inspectOriginal(source, instance), flags);
  const text = formatManifest(plan, { instance: name, client: own.client });
  const { output = `${plan.name}.yaml` } = flags;
  const dryRun = flags.dryRun !== 'none';
  const file = output === '-' || dryRun ? undefined : { path: resolve(output), text };
  const adoption = { engines: { own, source }, instance, plan, file };

  await untilInterrupted((signal) =>
    runTask(plan.namespace, signal, async (task) => {
      await (dryRun ? checkAdoption : adopt)(task, adoption);
      if (!file) process.stdout.write(text);
      const report = file ? printLine : printNotice;
      const claims = [plan.root.claim, ...plan.claims.map((claim) => claim.name)];
      const created = [
        ...claims.map((claim) => `persistentvolumeclaim/${claim}`),
        ...(plan.profile ? [`profile ${plan.profile.name}`] : []),
      ];
      for (const each of created) report(`${each} created${dryRun ? ' (dry run)' : ''}`);
      if (file) report(`${output} written; apply it to start the machine`);
      for (const { subject, reason } of plan.omissions) printNotice(`Not carried over: ${subject}: ${reason}`);
      for (const warning of [...plan.warnings, ...warnAboutOriginal(adoption)]) printWarning(warning);
    }),
  );
}

function warnAboutOriginal({ engines: { source }, instance, plan }: Adoption): string[] {
  const { name, expanded_config: config } = instance;
  const project = source.project === DEFAULT_PROJECT ? '' : ` --project ${source.project}`;
  const shared = plan.macs.length > 0 ? `the MAC address ${plan.macs.join(', ')}` : 'one identity';
  const autostart = `${name} starts with ${source.title}. \`${source.client} config set ${name} boot.autostart=false${project}\` prevents that`;
  return [
    `${name} must not run beside its copy, as both have ${shared}`,
    ...(isTrue(config['boot.autostart']) ? [autostart] : []),
  ];
}
