import { isDeepStrictEqual } from 'node:util';
import { ignoring, LxpodError } from '../../../base/errors.ts';
import type { Client } from '../../../client/client.ts';
import { hasReason, StatusError } from '../../../client/status-error.ts';
import { type Diagnostic, hasErrors } from '../../../kube/manifest/diagnostic.ts';
import type { Pod } from '../../../kube/types/core.ts';
import { CLIENT_SIDE_APPLY_MANAGER, KUBECTL_MANAGER, type KubeObject } from '../../../kube/types/meta.ts';
import { DRY_RUN_SUFFIX, type DryRunStrategy } from '../../cli/flags.ts';
import { printLine, printWarning, reportStatusError } from '../../cli/messages.ts';
import { getPrinter, qualifiedKind, qualifiedName } from '../../cli/printers/printers.ts';
import { withApi } from '../../cli/resource/connect.ts';
import {
  errorAt,
  type FilenameFlags,
  readManifestFiles,
  reportDiagnostics,
  type ResolvedManifest,
  resolveManifests,
} from '../../cli/resource/manifests.ts';
import { catalogOf, checkManifest, type FieldValidation, isDefinition } from './check.ts';
import { dataLostWith, deleteForReplacement } from './force.ts';
import { patchFor, withRecord } from './request.ts';
import { applyServerSide, type ServerSideOptions } from './server-side.ts';

export interface ApplyOptions extends FilenameFlags {
  readonly output?: string;
  readonly force?: boolean;
  readonly serverSide?: boolean;
  readonly forceConflicts?: boolean;
  readonly fieldManager?: string;
  readonly showManagedFields?: boolean;
  readonly dryRun: DryRunStrategy;
  readonly validate: keyof typeof VALIDATIONS;
}

interface Sending extends ServerSideOptions {
  readonly serverSide?: boolean;
  readonly force?: boolean;
}

interface Result {
  readonly object: KubeObject;
  readonly outcome: 'created' | 'configured' | 'unchanged';
}

const VALIDATIONS = {
  strict: 'Strict',
  true: 'Strict',
  warn: 'Warn',
  ignore: 'Ignore',
  false: 'Ignore',
} as const satisfies Record<string, FieldValidation>;

export async function apply(options: ApplyOptions): Promise<void> {
  if (!options.filename) throw new LxpodError('usage', 'name the manifests with -f');
  const format = options.output ? await getPrinter(options.output, options) : undefined;
  const sending = sendingOf(options);
  const files = await readManifestFiles(options);
  const catalog = catalogOf(files.manifests);
  for (const manifest of files.manifests)
    files.findings.push(...checkManifest(manifest, catalog, sending.fieldValidation));
  if (hasErrors(files.findings)) reportDiagnostics(files.findings);

  await withApi(async (api) => {
    const placed = inOrder(await resolveManifests(api, { ...files, catalog }, options));
    const rehearsed = await rehearse(api.client, placed, sending);
    const objects: KubeObject[] = [];
    for (const [one, rehearsal] of rehearsed) {
      const result =
        options.dryRun === 'none' ? await send(api.client, one, sending).catch(reportStatusError) : rehearsal;
      if (result && format) objects.push(options.dryRun === 'client' ? wantedOf(one) : result.object);
      else if (result)
        printLine(
          `${qualifiedName(result.object)} ${options.serverSide ? 'serverside-applied' : result.outcome}${DRY_RUN_SUFFIX[options.dryRun]}`,
        );
    }
    const [only] = objects;
    if (format && only) process.stdout.write(format(placed.length === 1 ? only : objects));
  });
}

function sendingOf({
  serverSide,
  forceConflicts,
  force,
  fieldManager,
  dryRun,
  validate,
}: ApplyOptions): Sending & { fieldValidation: FieldValidation } {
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
  return { serverSide, forceConflicts, force, fieldManager: manager, fieldValidation: VALIDATIONS[validate] };
}

/**
 * Namespaces and CRDs go first, then accounts. Of two manifests for one object, the later counts, as it would if both
 * were applied.
 */
function inOrder(placed: readonly ResolvedManifest[]): ResolvedManifest[] {
  const latest = new Map<string, ResolvedManifest>();
  const placeOf = ({ manifest }: ResolvedManifest): string => `${manifest.file}:${manifest.locate().line}`;
  for (const one of placed) {
    const name = `${qualifiedKind(one.resource.type)}/${one.name}`;
    const earlier = latest.get(`${one.namespace} ${name}`);
    if (earlier && !isDeepStrictEqual(earlier.manifest.object, one.manifest.object)) {
      printWarning(`${name} is in ${placeOf(earlier)} and in ${placeOf(one)}; the later one is applied`);
    }
    latest.set(`${one.namespace} ${name}`, one);
  }
  const rank = (one: ResolvedManifest): number =>
    isCore(one, 'Namespace') || isDefinition(one.manifest) ? 0 : isCore(one, 'ServiceAccount') ? 1 : 2;
  return [...latest.values()].sort((a, b) => rank(a) - rank(b));
}

/** Has the server try every change without making it, and throws if it refuses one. */
async function rehearse(
  client: Client,
  placed: readonly ResolvedManifest[],
  sending: Sending,
): Promise<Map<ResolvedManifest, Result>> {
  const results = new Map<ResolvedManifest, Result>();
  const findings: Diagnostic[] = [];
  const newNamespaces = new Map<string | undefined, KubeObject>();
  /** By their CRDs' names. */
  const newKinds = new Set<string>();
  const newAccounts = new Set<string>();
  for (const one of placed) {
    try {
      const { apiVersion, plural } = one.resource.type;
      // The server can try nothing in a namespace, by a schema or with an account that it doesn't have yet.
      const isUntriable =
        newNamespaces.has(one.namespace) ||
        newKinds.has(`${plural}.${apiVersion.split('/')[0]}`) ||
        newAccounts.has(`${one.namespace}/${accountOf(one)}`);
      const result = isUntriable ? await foresee(one) : await send(client, one, { ...sending, dryRun: true });
      if (isDefinition(one.manifest) && result.outcome !== 'unchanged') newKinds.add(one.name);
      results.set(one, result);
      if (result.outcome !== 'created') continue;
      if (isCore(one, 'Namespace')) newNamespaces.set(one.name, result.object);
      if (isCore(one, 'ServiceAccount')) newAccounts.add(`${one.namespace}/${one.name}`);
    } catch (error) {
      if (!(error instanceof StatusError)) throw error;
      const live = await one.resource.get(one.name).catch(ignoring('not-found'));
      findings.push(...findingsOf(one, error, live && dataLostWith(live)));
    }
  }
  const untried = placed.filter(({ namespace }) => newNamespaces.has(namespace));
  if (untried.length > 0)
    findings.push(...(await (await import('./policies.ts')).foreseeRefusals(client, untried, newNamespaces)));
  reportDiagnostics(findings);
  return results;
}

async function foresee(one: ResolvedManifest): Promise<Result> {
  const live = await one.resource.get(one.name).catch(ignoring('not-found'));
  return { object: wantedOf(one), outcome: live ? 'configured' : 'created' };
}

async function send(client: Client, one: ResolvedManifest, sending: Sending): Promise<Result> {
  const { resource, name, manifest } = one;
  if (sending.serverSide) {
    const { metadata, ...rest }: KubeObject = manifest.object;
    const { object, isNew } = await applyServerSide(
      resource,
      { ...rest, metadata: { ...metadata, namespace: one.namespace } },
      sending,
    );
    return { object, outcome: isNew ? 'created' : 'configured' };
  }
  const wanted = wantedOf(one);
  const create = (): Promise<KubeObject> =>
    resource.create({ ...wanted, metadata: { ...wanted.metadata, resourceVersion: undefined } }, sending);
  const live = await resource.get(name).catch(ignoring('not-found'));
  if (!live) {
    // Someone else may be applying it at this moment.
    const object = await create().catch(ignoring('exists'));
    return object ? { object, outcome: 'created' } : send(client, one, sending);
  }
  if (live.metadata?.deletionTimestamp)
    printWarning(`Detected changes to resource ${name} which is currently being deleted.`);
  try {
    const { type, patch } = patchFor(live, wanted);
    const object = await resource.patch(name, patch, { ...sending, type });
    return { object, outcome: isDeepStrictEqual(declared(object), declared(live)) ? 'unchanged' : 'configured' };
  } catch (error) {
    if (!sending.force || dataLostWith(live) || !hasReason(error, 'Invalid')) throw error;
  }
  // A trial is refused for the name last of all, and so has shown that the new object is sound.
  if (sending.dryRun) return { object: (await create().catch(ignoring('exists'))) ?? wanted, outcome: 'configured' };
  await deleteForReplacement(client, resource, live);
  return { object: await create(), outcome: 'configured' };
}

function wantedOf({ manifest, namespace }: ResolvedManifest): KubeObject {
  return withRecord(manifest.object, namespace);
}

function isCore({ resource: { type } }: ResolvedManifest, kind: string): boolean {
  return type.apiVersion === 'v1' && type.kind === kind;
}

/** The account that a Pod names, or else the empty name. */
function accountOf(one: ResolvedManifest): string {
  const { spec }: Pod = isCore(one, 'Pod') ? one.manifest.object : {};
  return spec?.serviceAccountName ?? spec?.serviceAccount ?? '';
}

/** Without what changes by itself while we apply. */
function declared(object: KubeObject): object {
  return {
    ...object,
    metadata: { ...object.metadata, resourceVersion: undefined, managedFields: undefined },
    status: undefined,
  };
}

function findingsOf(
  { manifest }: ResolvedManifest,
  { status, message }: StatusError,
  loss: string | undefined,
): Diagnostic[] {
  const causes = ['Invalid', 'Conflict'].includes(status.reason ?? '') ? (status.details?.causes ?? []) : [];
  if (causes.length === 0) return [{ ...errorAt(manifest, ['metadata'], message), field: '' }];
  return causes.map(({ field = '', message: why = '' }) => {
    const path = (field.match(/[^.[\]]+/g) ?? []).map((step) => (/^\d+$/.test(step) ? Number(step) : step));
    return { ...errorAt(manifest, path, why, hintFor(why, loss)), field: field.replace(/^\./, '') };
  });
}

function hintFor(cause: string, loss: string | undefined): string | undefined {
  if (cause.startsWith('conflict with')) return 'Leave the field out, or add --force-conflicts to take it over.';
  const isFixed = /immutable|may not (change|add|be changed)/.test(cause);
  if (!isFixed) return undefined;
  if (loss) return `Not even --force replaces this object, as ${loss} would go. If you mean that, delete it first.`;
  return 'Add --force to delete the object and create it again.';
}
