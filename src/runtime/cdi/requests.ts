import type { ContainerConfig } from '../config.ts';

const ANNOTATION_PREFIX = 'cdi.k8s.io/';

/**
 * Adds the CDI devices that the container asks for, by its field or its own annotations. Only a device plugin sets
 * those. The sandbox's annotations are the Pod's, which its author controls, so they are never read.
 */
export async function withCdiDevices(config: ContainerConfig): Promise<ContainerConfig> {
  const annotated = Object.entries(config.annotations ?? {}).flatMap(([key, value]) =>
    key.startsWith(ANNOTATION_PREFIX) ? value.split(',') : [],
  );
  const names = [...new Set([...(config.cdiDevices ?? []), ...annotated])];
  if (names.length === 0) return config;
  const { injectDevices } = await import('./inject.ts');
  return injectDevices(config, names);
}
