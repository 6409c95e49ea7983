import { admit } from './admit.ts';
import { annotationFaults } from './annotations.ts';
import { Catalog } from './catalog.ts';
import type { Fault } from './fault.ts';
import { Field } from './field.ts';
import { emptyFile, type Finding } from './finding.ts';
import { show } from './json.ts';
import type { CustomResourceDefinition, KubeObject } from './kinds.ts';
import { TEMPLATE_HINT } from './read/explain.ts';
import { type Input, loadInputs, type LoadOptions } from './read/load.ts';
import { eachManifest, type Manifest } from './read/read.ts';
import type { Resource } from './schema/schema.ts';
import { Inventory } from './warnings/inventory.ts';
import { warnOfObject } from './warnings/object.ts';
import { warnOfReferences } from './warnings/references.ts';
import type { Warn } from './warnings/warn.ts';

/** An object that the API server would accept. */
export interface Checked {
  /** With its defaults. */
  object: KubeObject;
  resource: Resource;
  manifest: Manifest;
}

export interface CheckResult {
  /** In the order of the files. Objects of unknown kinds are left out, with a warning. */
  objects: Checked[];
  /** The objects of unknown kinds. */
  unknown: Manifest[];
  /** By file and then by line. */
  findings: Finding[];
  /** How many objects were read, good or bad. */
  count: number;
}

export interface CheckOptions {
  /** Files whose CRDs say how to check custom resources. Their other objects are passed over. */
  crds?: readonly Input[];
  /** Whether to judge as a server with the default feature gates does. */
  stockGates?: boolean;
}

export function findingOf(manifest: Manifest, fault: Fault): Finding {
  const { type, field, path, message } = fault;
  const hint = /: "[^"]*\{\{/.test(message) ? TEMPLATE_HINT : fault.hint;
  // A fault that shows a map's key is about the key.
  const aboutKey = type === 'Unknown' || message.startsWith(`Invalid value: ${show(path.at(-1))}:`);
  const remark = { severity: 'error', rule: type, field, message, ...(hint && { hint }) } as const;
  return manifest.finding(path, remark, aboutKey ? 'key' : 'value');
}

const isDefinition = ({ object }: Manifest): boolean => object['kind'] === 'CustomResourceDefinition';

/** Checks files together, so that their CRDs apply to one another's objects and references between them are followed. */
export function checkInputs(inputs: readonly Input[], { crds = [], stockGates }: CheckOptions = {}): CheckResult {
  const findings: Finding[] = [];
  const unknown: Manifest[] = [];
  const catalog = new Catalog();
  const inventories = new Map<string, Inventory>();
  const inventoryOf = ({ metadata: { namespace = 'default' } = {} }: KubeObject): Inventory => {
    const inventory = inventories.get(namespace) ?? new Inventory();
    inventories.set(namespace, inventory);
    return inventory;
  };
  const warner =
    (manifest: Manifest): Warn =>
    (field, { hint, ...warning }) => {
      findings.push(
        manifest.finding(field.path, { severity: 'warning', field: field.name, ...warning, ...(hint && { hint }) }),
      );
    };
  const judge = (manifest: Manifest): Checked | undefined => {
    const warn = warner(manifest);
    const { faults, known } = admit(manifest.object, { catalog, stockGates, warn });
    if (known) faults.push(...annotationFaults(known.object));
    for (const fault of faults) findings.push(findingOf(manifest, fault));
    if (!known && faults.length === 0) unknown.push(manifest);
    if (!known) return undefined;
    inventoryOf(known.object).add(known.object);
    if (faults.length > 0) return undefined;
    if (isDefinition(manifest) && known.resource.schema.$ref) catalog.add(known.object as CustomResourceDefinition);
    warnOfObject(new Field(known.object), known.resource, warn);
    return { object: known.object, resource: known.resource, manifest };
  };

  const checked = new Set(inputs.map(({ file }) => file));
  for (const input of crds.filter(({ file }) => !checked.has(file))) {
    for (const manifest of eachManifest(input, findings)) if (isDefinition(manifest)) judge(manifest);
  }
  const manifests = inputs.flatMap((input) => readAll(input, findings));
  const definitions = new Map(manifests.filter(isDefinition).map((manifest) => [manifest, judge(manifest)]));
  const objects = manifests
    .map((each) => (definitions.has(each) ? definitions.get(each) : judge(each)))
    .filter((each) => each !== undefined);
  for (const { object, manifest } of objects)
    warnOfReferences(new Field(object), inventoryOf(object), warner(manifest));

  const order = new Map([...crds, ...inputs].map(({ file }, index) => [file, index]));
  const rank = ({ file }: Finding): number => order.get(file) ?? 0;
  findings.sort((a, b) => rank(a) - rank(b) || a.line - b.line || a.column - b.column);
  return { objects, unknown, findings, count: manifests.length };
}

function readAll(input: Input, findings: Finding[]): Manifest[] {
  const before = findings.length;
  const manifests = [...eachManifest(input, findings)];
  if (manifests.length === 0 && findings.length === before)
    findings.push(emptyFile(input.file, 'it has no objects', 'warning'));
  return manifests;
}

/** Checks files, the manifests in folders, and standard input for `-`. */
export async function checkPaths(
  paths: readonly string[],
  options: LoadOptions & Omit<CheckOptions, 'crds'> & { crdPaths?: readonly string[] } = {},
): Promise<CheckResult> {
  const crds = await loadInputs(options.crdPaths ?? []);
  const { inputs, findings } = await loadInputs(paths, options);
  const result = checkInputs(inputs, { crds: crds.inputs, stockGates: options.stockGates });
  return { ...result, findings: [...crds.findings, ...findings, ...result.findings] };
}
