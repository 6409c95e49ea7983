// The checks of the CNI plugins and the firewall.
import { dirname } from 'node:path';
import { errorMessage, hasCode, ignoring } from '../../../base/errors.ts';
import { readSmallFile } from '../../../base/host/files.ts';
import { tryProgram } from '../../../base/host/program.ts';
import type { Bridge } from '../../../runtime/cni/bridge.ts';
import { findPlugin, PLUGIN_DIRS } from '../../../runtime/cni/plugin.ts';
import { type DoctorResult, fail, ok, warn } from './result.ts';

export function checkPlugins(): DoctorResult {
  try {
    const files = ['bridge', 'host-local', 'portmap', 'bandwidth'].map((type) => findPlugin(type, PLUGIN_DIRS));
    return ok(`in ${[...new Set(files.map((file) => dirname(file)))].join(' and ')}`);
  } catch (error) {
    if (!hasCode(error, 'unavailable')) throw error;
    return fail(errorMessage(error), 'apt install containernetworking-plugins');
  }
}

/** Reads the rules, and sends no packet. A drop in any of the kernel's rule sets is final, so all of them are read. */
export async function checkFirewall(bridge: Bridge): Promise<DoctorResult> {
  // Running iptables-legacy would load its tables, after which iptables-nft warns on every call.
  const legacy = readSmallFile('/proc/net/ip_tables_names')?.includes('filter');
  for (const program of legacy ? ['iptables', 'iptables-legacy'] : ['iptables']) {
    const rules = (await stdoutOf(program, ['--wait', '--list-rules'])).split('\n');
    const result = checkForwardRules(rules, bridge, program) ?? checkDnsRules(rules, bridge, program);
    if (result) return result;
  }
  const ruleset = await stdoutOf('nft', ['list', 'ruleset']);
  return checkNftables(ruleset, bridge) ?? ok(`nothing drops ${bridge.name}'s traffic`);
}

async function stdoutOf(program: string, args: readonly string[]): Promise<string> {
  return (await tryProgram(program, args).catch(ignoring('unavailable')))?.stdout ?? '';
}

/** Whether a built-in chain ends in a drop, and neither it nor a chain named after it accepts the whole bridge. */
function dropsBridgeTraffic(rules: readonly string[], builtIn: 'FORWARD' | 'INPUT', { name, range }: Bridge): boolean {
  const drops = new RegExp(`^-P ${builtIn} DROP|^-A ${builtIn} -j (DROP|REJECT)`);
  const accepts = (rule: string): boolean => {
    const [, chain = '', match] = /^-A (\S+) (.*?)(?: -m comment .*)? -j ACCEPT$/.exec(rule) ?? [];
    return /input/i.test(chain) === (builtIn === 'INPUT') && (match === `-i ${name}` || match === `-s ${range}`);
  };
  return rules.some((rule) => drops.test(rule)) && !rules.some(accepts);
}

/**
 * Pods reach a resolver on the host's loopback through the bridge's address, and so through INPUT. systemd-resolved's
 * stub doesn't count, because Pods use its upstream servers.
 */
function checkDnsRules(rules: readonly string[], bridge: Bridge, program: string): DoctorResult | undefined {
  const usesLoopback = /^nameserver\s+127\.(?!0\.0\.53\b)/m.test(readSmallFile('/etc/resolv.conf') ?? '');
  if (!usesLoopback || !dropsBridgeTraffic(rules, 'INPUT', bridge)) return undefined;
  const isUfw = rules.includes('-N ufw-user-input');
  const fix = isUfw ? `ufw allow in on ${bridge.name}` : `${program} -I INPUT -i ${bridge.name} -j ACCEPT`;
  return warn("the INPUT chain keeps Pods from this machine's resolver, so they can't look names up", fix);
}

function checkForwardRules(rules: readonly string[], bridge: Bridge, program: string): DoctorResult | undefined {
  if (!dropsBridgeTraffic(rules, 'FORWARD', bridge)) return undefined;
  const { name } = bridge;
  if (rules.includes('-N ufw-user-forward')) {
    const fix = `ufw allow in on ${name} && ufw route allow in on ${name} && ufw route allow out on ${name}`;
    return warnOfDrop('ufw', fix);
  }
  const docker = rules.includes('-N DOCKER-USER');
  const insert = `${program} -I ${docker ? 'DOCKER-USER' : 'FORWARD'}`;
  return warnOfDrop(
    docker ? "Docker's firewall" : "iptables' FORWARD chain",
    `${insert} -i ${name} -j ACCEPT && ${insert} -o ${name} -m conntrack --ctstate RELATED,ESTABLISHED,DNAT -j ACCEPT`,
  );
}

function checkNftables(ruleset: string, { name, range }: Bridge): DoctorResult | undefined {
  for (const [table, family, title] of ruleset.matchAll(/^table (ip|inet) (\S+) \{$.*?^\}/gms)) {
    const isIptables = family === 'ip' && title === 'filter' && table.includes('chain FORWARD');
    if (isIptables || table.includes(`"${name}"`) || table.includes(range)) continue;
    if (title === 'firewalld') {
      const fix = `firewall-cmd --permanent --zone=trusted --add-interface=${name} && firewall-cmd --reload`;
      return warnOfDrop('firewalld', fix);
    }
    const chain = /chain (\S+) \{\s+type filter hook forward [^;]*; policy drop/.exec(table)?.[1];
    if (!chain) continue;
    const insert = `nft insert rule ${family} ${title} ${chain}`;
    const fix = `${insert} iifname ${name} accept && ${insert} oifname ${name} accept`;
    return warnOfDrop(`the nftables table ${family} ${title}`, fix);
  }
  return undefined;
}

function warnOfDrop(firewall: string, fix: string): DoctorResult {
  return warn(`${firewall} drops forwarded packets, so Pods can't reach the outside`, fix);
}
