// `lxpod apply`. It sends every object as a dry run first, and writes only if the API accepts them all.
import { isDeepStrictEqual } from 'node:util';
import { ignoring, LxpodError } from '../../../base/errors.ts';
import type { Client } from '../../../client/client.ts';
import { StatusError } from '../../../client/status-error.ts';
import { Catalog } from '../../../kube/machinery/schema/catalog.ts';
import { type Diagnostic, hasErrors } from '../../../kube/manifest/diagnostic.ts';
import { DEFAULT_SERVICE_ACCOUNT, type Pod } from '../../../kube/types/core.ts';
import { qualifiedKind } from '../../../kube/types/group-version.ts';
import {
  CLIENT_SIDE_APPLY_MANAGER,
  KUBECTL_MANAGER,
  type KubeObject,
  withoutManagedFields,
} from '../../../kube/types/meta.ts';
import { isNetworkPolicy } from '../../../kube/types/networking.ts';
import { addCrds } from '../../../kube/validation/create.ts';
import { ADDON_KINDS } from '../../cli/addon-kinds.ts';
import { warnOfBlockedDns } from '../../cli/diagnosis/dns.ts';
import { printDiagnostics, reportDiagnostics } from '../../cli/diagnostics.ts';
import { DRY_RUN_SUFFIX, type DryRunStrategy } from '../../cli/flags.ts';
import { printLine, printWarning, reportStatusError } from '../../cli/messages.ts';
import { getPrinter, qualifiedName } from '../../cli/printers/printers.ts';
import { withApi } from '../../cli/resource/connect.ts';
import {
  type FilenameFlags,
  readManifestFiles,
  type ResolvedManifest,
  resolveManifests,
} from '../../cli/resource/manifests.ts';
import { applyClientSide, type ApplyResult, withLastApplied } from './client-side.ts';
import {
  explainRejection,
  type FieldValidation,
  isWellFormed,
  type LocalCheck,
  validateLocally,
} from './diagnostics.ts';
import { applyServerSide, type ServerSideOptions } from './server-side.ts';

export interface ApplyOptions extends FilenameFlags {
  readonly output?: string;
  readonly force?: boolean;
  readonly serverSide?: boolean;
  readonly forceConflicts?: boolean;
  readonly fieldManager?: string;
  readonly showManagedFields?: boolean;
  readonly dryRun: DryRunStrategy;
  readonly validate: keyof typeof FIELD_VALIDATIONS;
}

interface Settings extends ServerSideOptions {
  readonly serverSide?: boolean;
  readonly force?: boolean;
  readonly fieldValidation: FieldValidation;
}

const FIELD_VALIDATIONS = {
  strict: 'Strict',
  true: 'Strict',
  warn: 'Warn',
  ignore: 'Ignore',
  false: 'Ignore',
} as const satisfies Record<string, FieldValidation>;

const PREREQUISITE_KINDS = [
  'v1 Namespace',
  'v1 ServiceAccount',
  'v1 LimitRange',
  'v1 ResourceQuota',
  'scheduling.k8s.io/v1 PriorityClass',
  'node.k8s.io/v1 RuntimeClass',
];

export async function apply(options: ApplyOptions): Promise<void> {
  if (!options.filename) throw new LxpodError('usage', 'name the manifests with -f');
  const format = options.output ? await getPrinter(options.output, options) : undefined;
  const settings = toSettings(options);
  const files = await readManifestFiles(options);
  const catalog = addCrds(
    new Catalog(ADDON_KINDS),
    files.manifests.map(({ object }) => object),
  );
  const check = { catalog, fieldValidation: settings.fieldValidation };
  if (hasErrors(files.diagnostics) || !files.manifests.every((manifest) => isWellFormed(manifest, check)))
    reportDiagnostics([
      ...files.diagnostics,
      ...files.manifests.flatMap((manifest) => validateLocally(manifest, check)),
    ]);

  await withApi(async (api) => {
    const targets = sortForApply(await resolveManifests(api, { ...files, catalog }, options));
    // A single request succeeds or changes nothing, so it needs no dry run. --force and --server-side may make several.
    const isOneRequest = targets.length === 1 && !options.force && !options.serverSide;
    const dryRun = options.dryRun !== 'none' || !isOneRequest;
    const needsWrite = dryRun && options.dryRun === 'none';
    const firstPass = await applyAll(api.client, targets, { settings: { ...settings, dryRun }, check, needsWrite });
    const written = [...firstPass].map(([{ manifest }, { object }]) => ({ manifest, object }));
    printDiagnostics(await warnOfBlockedDns(api.client, written));

    const objects: KubeObject[] = [];
    for (const [target, first] of firstPass) {
      const result = needsWrite ? await write(api.client, target, settings) : first;
      if (!result) continue;
      if (format) objects.push(options.dryRun === 'client' ? toSentObject(target) : result.object);
      else printLine(`${qualifiedName(result.object)} ${result.outcome}${DRY_RUN_SUFFIX[options.dryRun]}`);
    }
    const [only] = objects;
    if (format && only) process.stdout.write(format(targets.length === 1 ? only : objects));
  });
}

function toSettings({ serverSide, forceConflicts, force, fieldManager, dryRun, validate }: ApplyOptions): Settings {
  if (forceConflicts && !serverSide) throw new LxpodError('usage', '--force-conflicts only works with --server-side');
  if (serverSide && force) {
    throw new LxpodError('usage', '--force cannot be used with --server-side', {
      hint: 'Did you mean --force-conflicts?',
    });
  }
  if (serverSide && dryRun === 'client') {
    throw new LxpodError('usage', "--dry-run=client doesn't work with --server-side", {
      hint: 'Use --dry-run=server.',
    });
  }
  const manager = fieldManager || (serverSide ? KUBECTL_MANAGER : CLIENT_SIDE_APPLY_MANAGER);
  return { serverSide, forceConflicts, force, fieldManager: manager, fieldValidation: FIELD_VALIDATIONS[validate] };
}

/**
 * Sorts Namespaces and CRDs first, then what Pods need and NetworkPolicies, so that no Pod starts unguarded. Of two
 * manifests for the same object, the later one wins, as it would if both were applied.
 */
function sortForApply(targets: readonly ResolvedManifest[]): ResolvedManifest[] {
  const latest = new Map<string, ResolvedManifest>();
  const position = ({ manifest }: ResolvedManifest): string => `${manifest.file}:${manifest.locate().line}`;
  for (const target of targets) {
    const name = `${qualifiedKind(target.resource.type)}/${target.name}`;
    const earlier = latest.get(`${target.namespace} ${name}`);
    if (earlier && !isDeepStrictEqual(earlier.manifest.object, target.manifest.object)) {
      printWarning(`${name} is in ${position(earlier)} and in ${position(target)}; the later one is applied`);
    }
    latest.set(`${target.namespace} ${name}`, target);
  }
  const rank = (target: ResolvedManifest): number => {
    if (isCore(target, 'Namespace') || isCrd(target)) return 0;
    return isPrerequisite(target) || isNetworkPolicy(target.resource.type) ? 1 : 2;
  };
  return [...latest.values()].sort((a, b) => rank(a) - rank(b));
}

/**
 * Sends each object, normally as a dry run. If the API rejects any, reports them all and throws.
 *
 * A dry run creates nothing, so later requests ask the API to assume the Namespaces, accounts and classes that are new.
 * The API can't assume a CRD, so the objects of a new or changed CRD are validated locally instead.
 */
async function applyAll(
  client: Client,
  targets: readonly ResolvedManifest[],
  { settings, check, needsWrite }: { settings: Settings; check: LocalCheck; needsWrite: boolean },
): Promise<Map<ResolvedManifest, ApplyResult>> {
  const results = new Map<ResolvedManifest, ApplyResult>();
  const diagnostics: Diagnostic[] = [];
  const prerequisites: KubeObject[] = [];
  const pendingCrds = new Set<string>();
  const getLive = ({ resource, name }: ResolvedManifest): Promise<KubeObject | undefined> =>
    resource.get(name).catch(ignoring('not-found'));
  const leaveUntried = async (target: ResolvedManifest): Promise<void> => {
    const isNew = !(await getLive(target));
    const outcome = settings.serverSide ? 'serverside-applied' : isNew ? 'created' : 'configured';
    results.set(target, { object: toSentObject(target), outcome, isNew });
  };

  for (const target of targets) {
    const { apiVersion, kind, plural } = target.resource.type;
    if (pendingCrds.has(`${plural}.${apiVersion.split('/')[0]}`)) {
      diagnostics.push(...validateLocally(target.manifest, check));
      await leaveUntried(target);
      continue;
    }
    if (isCrd(target)) pendingCrds.add(target.name);
    const assume = prerequisites.filter((each) => dependsOn(target, each));
    try {
      const result = await applyOne(client, target, { ...settings, assume });
      results.set(target, result);
      if (isCrd(target) && result.outcome === 'unchanged') pendingCrds.delete(target.name);
      const isPending = result.isNew || (limitsResources(kind) && result.outcome !== 'unchanged');
      if (isPending && isPrerequisite(target)) prerequisites.push(withoutManagedFields(result.object));
    } catch (error) {
      if (!(error instanceof StatusError)) throw error;
      if (needsWrite && isInconclusive(error, assume)) await leaveUntried(target);
      else diagnostics.push(...explainRejection(target.manifest, error, { ...check, live: await getLive(target) }));
      // Assume a plain one instead, so that the objects that need it report their own errors and not its absence.
      if (isPrerequisite(target))
        prerequisites.push({ kind, metadata: { name: target.name, namespace: target.namespace } });
    }
  }
  reportDiagnostics(diagnostics);
  return results;
}

/**
 * Whether the real request may succeed although its dry run has failed. The same files may repair or reconfigure a webhook
 * that is down, and a webhook can't see the objects that the API only assumes.
 */
function isInconclusive({ message }: StatusError, assumed: readonly KubeObject[]): boolean {
  if (message.startsWith('Internal error occurred: failed calling webhook ')) return true;
  return assumed.length > 0 && message.startsWith('admission webhook ');
}

/** Reports a refusal and goes on, unless the Pods that follow would then run without their NetworkPolicy. */
function write(client: Client, target: ResolvedManifest, settings: Settings): Promise<ApplyResult | void> {
  return applyOne(client, target, settings).catch((error: unknown) => {
    reportStatusError(error);
    if (!isNetworkPolicy(target.resource.type)) return;
    throw new LxpodError('failed', `the NetworkPolicy ${target.name} was refused, so nothing after it was applied`);
  });
}

function applyOne(client: Client, target: ResolvedManifest, settings: Settings): Promise<ApplyResult> {
  return settings.serverSide ? applyServerSide(target, settings) : applyClientSide(client, target, settings);
}

function toSentObject({ manifest, namespace }: ResolvedManifest): KubeObject {
  return withLastApplied(manifest.object, namespace);
}

/** Whether the API may need the object in order to admit another. */
function isPrerequisite({ resource: { type } }: ResolvedManifest): boolean {
  return PREREQUISITE_KINDS.includes(`${type.apiVersion} ${type.kind}`);
}

/** A change to one of these counts too, because the objects that follow may fit only the new version. */
function limitsResources(kind: string | undefined): boolean {
  return kind === 'LimitRange' || kind === 'ResourceQuota';
}

/** Whether the API needs this prerequisite to admit the target. */
function dependsOn(target: ResolvedManifest, { kind, metadata: { name, namespace } = {} }: KubeObject): boolean {
  if (kind === 'Namespace') return name === target.namespace;
  if (limitsResources(kind)) return namespace === target.namespace;
  if (!isCore(target, 'Pod')) return false;
  const { spec }: Pod = target.manifest.object;
  if (kind === 'PriorityClass') return name === spec?.priorityClassName;
  if (kind === 'RuntimeClass') return name === spec?.runtimeClassName;
  const account = spec?.serviceAccountName || spec?.serviceAccount || DEFAULT_SERVICE_ACCOUNT;
  return name === account && namespace === target.namespace;
}

function isCore({ resource: { type } }: ResolvedManifest, kind: string): boolean {
  return type.apiVersion === 'v1' && type.kind === kind;
}

function isCrd({ resource: { type } }: ResolvedManifest): boolean {
  return type.apiVersion === 'apiextensions.k8s.io/v1' && type.kind === 'CustomResourceDefinition';
}
