import manifest from '../../package.json' with { type: 'json' };

export const VERSION: string = manifest.version;

/** The version that the API server and the kubelet report. */
export const KUBERNETES_VERSION = `v1.34.0+lxpod.${VERSION}`;

/** The directory of the build, whether this file runs from there or from src/. */
export const DIST_DIRECTORY = import.meta.dirname.replace(/\/src\/base$/, '/dist');

const GO_ARCHITECTURES: Readonly<Record<string, string>> = { x64: 'amd64', ia32: '386', ppc64: 'ppc64le' };

/** Returns Go's name for one of Node.js's architectures. Kubernetes, OCI images and Terraform all use Go's names. */
export const toGoArch = (arch: string): string => GO_ARCHITECTURES[arch] ?? arch;
