import { Catalog } from './catalog.ts';
import { decode } from './decode.ts';
import type { Fault } from './fault.ts';
import { Field } from './field.ts';
import type { Finding } from './finding.ts';
import { identify } from './identify.ts';
import type { KubeObject } from './kinds.ts';
import { type LoadOptions, loadInputs } from './read/load.ts';
import { eachManifest, type Manifest } from './read/read.ts';
import type { Resource } from './schema/schema.ts';
import { validate } from './validate.ts';

/** An object that the API server would accept. */
export interface Checked {
  /** With its defaults. */
  object: KubeObject;
  resource: Resource;
  manifest: Manifest;
}

export function findingOf(manifest: Manifest, fault: Fault, severity: Finding['severity'] = 'error'): Finding {
  const { type, field, message, hint } = fault;
  return manifest.finding(
    fault.path,
    { severity, rule: type, field, message, hint },
    type === 'Unknown' ? 'key' : 'value',
  );
}

export async function checkPaths(
  paths: readonly string[],
  options: LoadOptions = {},
): Promise<{ objects: Checked[]; findings: Finding[] }> {
  const { inputs, findings } = await loadInputs(paths, options);
  const objects: Checked[] = [];
  for (const input of inputs) {
    for (const manifest of eachManifest(input, findings)) {
      const root = new Field(manifest.object);
      const resource = identify(root, new Catalog());
      if (typeof resource === 'object') {
        const { object, faults } = decode(manifest.object, resource);
        root.faults.push(...faults, ...validate(object, resource));
        if (root.faults.length === 0) objects.push({ object, resource, manifest });
      }
      findings.push(...root.faults.map((fault) => findingOf(manifest, fault)));
    }
  }
  return { objects, findings };
}
