// Converts what LXE stored about a Pod. Its sandbox is a profile, whose keys the container's instance inherits.
import { labelValue, qualifiedName } from '../../../kube/machinery/formats.ts';
import type { Settings } from '../../../runtime/engine/instance-api.ts';
import { addClaim, addMount } from './disks.ts';
import type { Draft } from './draft.ts';

/** The labels and annotations that kubelet, kubectl and the controllers write for themselves. */
const CLUSTER_METADATA =
  /^(io\.kubernetes\.|kubernetes\.io\/config\.|kubectl\.kubernetes\.io\/last-applied|statefulset\.kubernetes\.io\/|apps\.kubernetes\.io\/|pod-template-(hash|generation)$|controller-revision-hash$)/;
/** LXE's records of its own work, and what it derived from the Pod for cloud-init and for the engine's limits. */
const BOOKKEEPING =
  /^user\.(cri|state|lxe\.schema|metadata\..+|(created|started|finished)_at|log_(path|directory)|resources\..+|networkconfig\.modedata|vendor-data|linux\.(cgroup_parent|security_context\.privileged))$/;

/** Call it after `convertLimits`, and before the other steps. */
export function convertLxe(draft: Draft): void {
  convertMetadata(draft);
  convertKubeletMounts(draft);
  omitServiceLinks(draft);
  if (draft.take('user.networkconfig.mode') === 'node') {
    draft.spec.hostNetwork = true;
    if (/^lxc\.include = .*\s*$/.test(draft.original.config['raw.lxc'] ?? '')) draft.take('raw.lxc');
  }
  for (const [key, value] of draft.takeAll(/^user\.networkconfig\.(nameservers|searches)$/))
    if (value) draft.omit(key, "the Pod uses this host's DNS");
  draft.takeAll(BOOKKEEPING);
  for (const [key, value] of draft.takeAll(/^user\.linux\./))
    if (!key.includes('.namespace_options.') || value === 'node')
      draft.omit(key, 'LXE stored it, but never applied it');
}

function convertMetadata(draft: Draft): void {
  const seconds = Number(draft.take('user.annotations.io.kubernetes.pod.terminationGracePeriod'));
  if (seconds >= 0) draft.spec.terminationGracePeriodSeconds = seconds;
  for (const kind of ['labels', 'annotations'] as const) {
    for (const [key, value] of draft.takeAll(new RegExp(`^user\\.${kind}\\.`))) {
      const name = key.slice(`user.${kind}.`.length);
      if (CLUSTER_METADATA.test(name)) continue;
      const problem = qualifiedName(name) ?? (kind === 'labels' ? labelValue(value) : undefined);
      if (problem) draft.omit(key, problem);
      else draft[kind][name] = value;
    }
  }
}

/** Kubelet deletes a Pod's directory with the Pod, so the volumes in it are copied to claims. */
function convertKubeletMounts(draft: Draft): void {
  const directory = `/pods/${draft.original.lxeSandbox?.['user.metadata.uid']}/`;
  const isKubelets = ({ type, source }: Settings): boolean => type === 'disk' && source?.includes(directory) === true;
  for (const [name, disk] of draft.takeDevices(isKubelets)) {
    const { source = '', path } = disk;
    // A volume is at `volumes/PLUGIN/NAME`.
    const [kind, , label = name] = source.slice(source.indexOf(directory) + directory.length).split('/');
    // Every Pod gets its /etc/hosts and its termination log.
    if (kind === 'etc-hosts' || kind === 'containers') continue;
    const found = draft.original.hostSources.get(name)?.kind;
    if (path?.endsWith('/secrets/kubernetes.io/serviceaccount'))
      draft.omit(
        `the token at ${path}`,
        "it is the cluster's. automountServiceAccountToken gives the Pod one for this host",
      );
    else if (found === 'Directory')
      addMount(draft, label, disk, { persistentVolumeClaim: { claimName: addClaim(draft, label, source) } });
    else {
      const why = found === 'missing' ? 'kubelet has removed it' : 'a claim holds only a directory';
      draft.omit(`the volume ${label} at ${path}`, `${why} (${source})`);
    }
  }
}

/** Kubelet gives a container variables with the addresses of the cluster's Services. */
function omitServiceLinks(draft: Draft): void {
  for (const key of Object.keys(draft.original.config)) {
    const [, service] = /^environment\.([A-Z0-9_]+)_SERVICE_HOST$/.exec(key) ?? [];
    if (!service) continue;
    const links = new RegExp(`^environment\\.${service}_(SERVICE_(HOST|PORT.*)|PORT(_\\d+_.+)?)$`);
    for (const [link] of draft.takeAll(links)) draft.omit(link, 'it points to a Service of the cluster');
  }
}
