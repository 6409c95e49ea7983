// Hints for manifests that rely on what k3s comes with, and lxpod doesn't.
import { getOwn } from '../../base/json.ts';
import type { Field } from './field.ts';
import { getPodTemplate } from './pod.ts';
import type { StatefulSet } from '../types/apps.ts';
import type { PersistentVolumeClaim } from '../types/core.ts';
import { PROVISIONER } from '../types/lxpod.ts';
import type { KubeObject } from '../types/meta.ts';
import { BETA_CLASS_ANNOTATION, getStorageClassName, STORAGE_CLASSES } from '../types/storage.ts';

const CLASS_ORIGINS: Readonly<Record<string, string>> = { 'local-path': 'k3s', longhorn: 'Longhorn' };

export const TRAEFIK_HINT = "k3s comes with Traefik. Here, lxpod's packaging/traefik.yaml installs it.";
const TRAEFIK_KINDS_HINT = "k3s comes with Traefik's CRDs. Here, install Traefik's own Helm chart, which has them.";

const GROUP_HINTS: Readonly<Record<string, string>> = {
  'helm.cattle.io': "Only k3s's Helm controller reads it. Here, install the chart with `helm upgrade --install`.",
  'k3s.cattle.io': 'It is part of k3s itself. Leave it out.',
  'traefik.containo.us': TRAEFIK_KINDS_HINT,
  'traefik.io': TRAEFIK_KINDS_HINT,
};

/** For an object of an unknown kind. */
export function apiGroupHint(apiVersion: unknown): string | undefined {
  return getOwn(GROUP_HINTS, String(apiVersion).split('/')[0] ?? '');
}

/** For a StorageClass that doesn't exist. */
export function storageClassHint(name: string): string | undefined {
  const origin = getOwn(CLASS_ORIGINS, name);
  if (!origin) return undefined;
  const { apiVersion, kind } = STORAGE_CLASSES;
  const manifest = { apiVersion, kind, metadata: { name }, provisioner: PROVISIONER, allowVolumeExpansion: true };
  const command = `echo '${JSON.stringify(manifest)}' | lxpod apply -f -`;
  return `That class comes with ${origin}. Name no class to get the default one, or create it with \`${command}\`.`;
}

/** Finds the classes with a hint that a PVC, or the PVCs that an object will create, need to get a volume. */
export function findHintedClasses(object: Field<KubeObject>): { field: Field; name: string; hint: string }[] {
  const { apiVersion, kind } = object.value;
  const volumes = getPodTemplate(object)?.at('spec').list('volumes') ?? [];
  const claims = [
    ...(apiVersion === 'v1' && kind === 'PersistentVolumeClaim' ? [object] : []),
    ...(apiVersion === 'apps/v1' && kind === 'StatefulSet'
      ? (object as Field<StatefulSet>).at('spec').list('volumeClaimTemplates')
      : []),
    ...volumes.flatMap((volume) => volume.get('ephemeral')?.get('volumeClaimTemplate') ?? []),
  ] as Field<PersistentVolumeClaim>[];
  return claims.flatMap((claim) => {
    const name = getStorageClassName(claim.value) ?? '';
    const hint = storageClassHint(name);
    const field =
      claim.at('spec').get('storageClassName') ?? claim.descend(['metadata', 'annotations', BETA_CLASS_ANNOTATION]);
    return hint ? { field, name, hint } : [];
  });
}

/** Completes a message about a class that doesn't exist. */
export function explainMissingClass(existing: readonly KubeObject[], hint: string | undefined): string {
  const names = existing.map(({ metadata }) => metadata?.name ?? '').sort();
  return `(this host has ${names.join(', ') || 'none'})${hint ? `. ${hint}` : ''}`;
}
