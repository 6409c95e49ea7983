// What `apply` can find out about manifests without the API, and so can point at with a line and a hint.
import { admit } from '../../manifest/admit.ts';
import { Catalog } from '../../manifest/catalog.ts';
import { findingOf } from '../../manifest/check.ts';
import type { Finding } from '../../manifest/finding.ts';
import type { Pod } from '../../manifest/kinds.ts';
import { findIdleFields } from '../../manifest/pod-fields.ts';
import type { Manifest } from '../../manifest/read/read.ts';
import { errorAt } from './files.ts';

export type FieldValidation = 'Strict' | 'Warn' | 'Ignore';

export function checkManifest(manifest: Manifest, unknownFields: FieldValidation): Finding[] {
  // Whether a kind exists is for the server to say, and it gives the warnings too.
  const { faults, known } = admit(manifest.object, { catalog: new Catalog(), warn: () => {} });
  const pod: Pod | undefined = known?.resource.kind === 'Pod' ? known.object : undefined;
  const refused = findIdleFields(pod?.spec).filter(({ status }) => status === 'refused');
  return [
    ...faults
      .filter(({ type }) => type !== 'Unknown' || unknownFields === 'Strict')
      .map((fault) => findingOf(manifest, fault)),
    ...refused.map(({ path, message }) =>
      errorAt(manifest, ['spec', ...path], message, '`lxpod fields` lists what works.'),
    ),
  ];
}
