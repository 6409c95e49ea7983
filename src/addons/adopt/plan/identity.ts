// Carries over what the machine calls itself and others. A Pod mounts its own /etc/hostname and /etc/hosts.
import { dnsLabel, dnsSubdomain, ipAddress } from '../../../kube/machinery/formats.ts';
import { LEFT_KEY } from '../../../runtime/engine/keys.ts';
import { type Draft, toLabel } from './draft.ts';
import { CLOUD_INIT_ID_FILE, type Original } from './original.ts';

/** The names that every Pod's /etc/hosts has. */
const USUAL_HOSTS = /^(localhost\d?(\.localdomain\d?)?|ip6-.*)$/;

/** Returns cloud-init's meta-data. With the instance ID that it last ran for, it doesn't run again. */
export function convertIdentity(draft: Draft): string {
  const { name, config, files } = draft.original;
  const [written] = /^[^#\s]\S*/m.exec(readRendered(draft.original, '/etc/hostname')) ?? [];
  // A root that `lxpod reset` has left had its Pod's name, which is not in its own /etc/hostname.
  const pod = config[LEFT_KEY]?.split('/')[1];
  const hostname = draft.take('user.host_name') ?? written ?? pod ?? name;
  const lowered = hostname.toLowerCase();
  if (dnsLabel(lowered) && !dnsSubdomain(lowered) && lowered.length <= 64) draft.spec.hostnameOverride = lowered;
  else draft.spec.hostname = dnsLabel(lowered) ? toLabel(lowered) : lowered;
  const given = draft.spec.hostnameOverride ?? draft.spec.hostname ?? '';
  if (given !== hostname) draft.omit(`the host name ${hostname}`, `a Pod can't have it, and is called ${given}`);
  convertHosts(draft, given);

  const id = files.get(CLOUD_INIT_ID_FILE)?.trim() || config['volatile.cloud-init.instance-id'] || name;
  const own = draft.take('user.meta-data') ?? '';
  return `instance-id: ${JSON.stringify(id)}\nlocal-hostname: ${JSON.stringify(given)}\n${own}`;
}

function convertHosts(draft: Draft, hostname: string): void {
  for (const line of readRendered(draft.original, '/etc/hosts').replace(/#.*/g, '').split('\n')) {
    const [ip = '', ...all] = line.trim().toLowerCase().split(/\s+/);
    const names = all.filter((name) => !USUAL_HOSTS.test(name));
    if (names.every((name) => name === hostname)) {
      if (names.length > 0 && !/^(127\.|::1$)/.test(ip))
        draft.omit(`${ip} ${hostname} in /etc/hosts`, "a Pod's own name leads to its address on the Pod network");
      continue;
    }
    const isValid = (name: string): boolean => !ipAddress(ip) && !dnsSubdomain(name);
    for (const name of names.filter((each) => !isValid(each)))
      draft.omit(`${ip} ${name} in /etc/hosts`, 'hostAliases takes only IP addresses and DNS names');
    if (names.some(isValid)) (draft.spec.hostAliases ??= []).push({ ip, hostnames: names.filter(isValid) });
  }
}

/** Until an instance's first start, these files are still the image's. */
function readRendered({ config, files }: Original, path: string): string {
  return config['volatile.apply_template'] === 'create' ? '' : (files.get(path) ?? '');
}
