// The engine of `lxpod check`: reads manifests, validates each object as the API server would, and adds warnings.
import { formatValue } from '../../base/json.ts';
import { Field, type FieldError, type Warn } from '../machinery/field.ts';
import { admitsAnyClusterDns } from '../machinery/network-policy-dns.ts';
import { type AddonKind, Catalog } from '../machinery/schema/catalog.ts';
import type { Resource } from '../machinery/schema/schema.ts';
import type { CustomResourceDefinition } from '../types/apiextensions.ts';
import type { KubeObject } from '../types/meta.ts';
import { validateLxpodAnnotations } from '../validation/annotations.ts';
import { decodeAndValidate } from '../validation/create.ts';
import { findCrdMistakes } from '../validation/custom/crd-mistakes.ts';
import { findBlockedDns, findDnsNamespace } from './blocked-dns.ts';
import { type Diagnostic, fileDiagnostic } from './diagnostic.ts';
import { type Input, loadInputs, type LoadOptions } from './load.ts';
import { eachManifest, type Manifest } from './read.ts';
import { getProvidedClass, Inventory, warnAboutReferences, warnAboutStorageClasses } from './references.ts';
import { warnAboutAddonObject, warnAboutObject } from './warnings.ts';
import { TEMPLATE_HINT } from './yaml-errors.ts';

/** An object that the API server would accept. */
export interface CheckedObject {
  /** The decoded object, with its defaults. */
  object: KubeObject;
  resource: Resource;
  manifest: Manifest;
}

export interface CheckResult {
  /** The valid objects, in the order of the files. Objects of unknown kinds are left out, with a warning. */
  objects: CheckedObject[];
  /** The objects of unknown kinds. */
  unknown: Manifest[];
  /** Sorted by file and then by line. */
  diagnostics: Diagnostic[];
  /** The number of objects that were read, valid or not. */
  count: number;
}

interface CheckOptions {
  addonKinds?: readonly AddonKind[];
  /** Files whose CRDs are used to validate custom resources. Their other objects are ignored. */
  crds?: readonly Input[];
  /** Whether to drop the fields that a cluster with the default feature gates would drop. */
  defaultFeatureGates?: boolean;
}

export function toDiagnostic(manifest: Manifest, error: FieldError): Diagnostic {
  const { type, field, path, message } = error;
  const hint = /: "[^"]*\{\{/.test(message) ? TEMPLATE_HINT : error.hint;
  // If the message quotes a map's key, point at the key and not at its value.
  const isAboutKey = type === 'Unknown' || message.startsWith(`Invalid value: ${formatValue(path.at(-1))}:`);
  const details = { severity: 'error', rule: type, field, message, ...(hint && { hint }) } as const;
  return manifest.diagnostic(path, details, isAboutKey ? 'key' : 'value');
}

const isCrd = ({ object }: Manifest): boolean => object['kind'] === 'CustomResourceDefinition';

/** Checks files together, so that a CRD or a referenced object in one file counts for the others. */
export function checkInputs(inputs: readonly Input[], options: CheckOptions = {}): CheckResult {
  const { addonKinds, crds = [], defaultFeatureGates } = options;
  const diagnostics: Diagnostic[] = [];
  const unknown: Manifest[] = [];
  const catalog = new Catalog(addonKinds);
  const inventories = new Map<string, Inventory>();
  const getInventory = ({ metadata: { namespace = 'default' } = {} }: KubeObject): Inventory => {
    const inventory = inventories.get(namespace) ?? new Inventory();
    inventories.set(namespace, inventory);
    return inventory;
  };
  const warnAbout =
    (manifest: Manifest): Warn =>
    (field, rule, message, hint) => {
      const details = { severity: 'warning', field: field.name, rule, message, ...(hint && { hint }) } as const;
      diagnostics.push(manifest.diagnostic(field.path, details));
    };
  const checkManifest = (manifest: Manifest): CheckedObject | undefined => {
    const warn = warnAbout(manifest);
    const { errors, known } = decodeAndValidate(manifest.object, { catalog, defaultFeatureGates, warn });
    const addon = known && catalog.findAddon(known.object);
    if (known && addon?.validate && errors.length === 0) errors.push(...addon.validate(known.object));
    if (known) errors.push(...validateLxpodAnnotations(known.object, addon));
    if (known?.resource.schema.$ref && isCrd(manifest) && errors.length === 0)
      errors.push(...findCrdMistakes(known.object as CustomResourceDefinition));
    for (const error of errors) diagnostics.push(toDiagnostic(manifest, error));
    if (!known && errors.length === 0) unknown.push(manifest);
    if (!known) return undefined;
    getInventory(known.object).add(known.object);
    if (errors.length > 0) return undefined;
    if (isCrd(manifest) && known.resource.schema.$ref) catalog.add(known.object as CustomResourceDefinition);
    if (addon) warnAboutAddonObject(known.object, known.resource, addon, warn);
    warnAboutObject(new Field(known.object), known.resource, warn);
    return { object: known.object, resource: known.resource, manifest };
  };

  const checked = new Set(inputs.map(({ file }) => file));
  for (const input of crds.filter(({ file }) => !checked.has(file))) {
    for (const manifest of eachManifest(input, diagnostics)) if (isCrd(manifest)) checkManifest(manifest);
  }
  const manifests = inputs.flatMap((input) => readAll(input, diagnostics));
  const definitions = new Map(manifests.filter(isCrd).map((manifest) => [manifest, checkManifest(manifest)]));
  const objects = manifests
    .map((each) => (definitions.has(each) ? definitions.get(each) : checkManifest(each)))
    .filter((each) => each !== undefined);
  const classes = new Set(objects.map(({ object }) => getProvidedClass(object)));
  for (const { object, manifest } of objects) {
    warnAboutReferences(new Field(object), getInventory(object), warnAbout(manifest));
    warnAboutStorageClasses(new Field(object), classes, warnAbout(manifest));
  }
  const admitsDns = admitsAnyClusterDns(findDnsNamespace(objects)?.metadata?.labels);
  for (const warning of findBlockedDns(objects, admitsDns)) diagnostics.push(warning);

  const order = new Map([...crds, ...inputs].map(({ file }, index) => [file, index]));
  const rank = ({ file }: Diagnostic): number => order.get(file) ?? 0;
  diagnostics.sort((a, b) => rank(a) - rank(b) || a.line - b.line || a.column - b.column);
  return { objects, unknown, diagnostics, count: manifests.length };
}

function readAll(input: Input, diagnostics: Diagnostic[]): Manifest[] {
  const before = diagnostics.length;
  const manifests = [...eachManifest(input, diagnostics)];
  if (manifests.length === 0 && diagnostics.length === before)
    diagnostics.push(fileDiagnostic(input.file, { severity: 'warning', rule: 'Empty', message: 'it has no objects' }));
  return manifests;
}

/** Checks files, the manifests in directories, and standard input for `-`. */
export async function checkPaths(
  paths: readonly string[],
  options: LoadOptions & Omit<CheckOptions, 'crds'> & { crdPaths?: readonly string[] } = {},
): Promise<CheckResult> {
  const crds = await loadInputs(options.crdPaths ?? []);
  const { inputs, diagnostics } = await loadInputs(paths, options);
  const result = checkInputs(inputs, { ...options, crds: crds.inputs });
  return { ...result, diagnostics: [...crds.diagnostics, ...diagnostics, ...result.diagnostics] };
}
