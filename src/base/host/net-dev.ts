import { readProcessFile } from './process.ts';

export type InterfaceStats = { readonly name: string } & Readonly<
  Record<`${'rx' | 'tx'}${'Bytes' | 'Packets' | 'Errors' | 'Dropped'}`, number>
>;

/** Reads the counters in a process's network namespace. Like cAdvisor, it skips loopback and the host's ends of veths. */
export function readInterfaces(pid: number): InterfaceStats[] {
  const table = readProcessFile(pid, 'net/dev') ?? '';
  return [...table.matchAll(/^ *(?!lo:|veth)([^\s:]+): *(\d.*)$/gm)].map(([, name = '', columns = '']) => {
    const counters = columns.split(/ +/).map(Number);
    const [rxBytes = 0, rxPackets = 0, rxErrors = 0, rxDropped = 0] = counters;
    const [txBytes = 0, txPackets = 0, txErrors = 0, txDropped = 0] = counters.slice(8);
    return { name, rxBytes, rxPackets, rxErrors, rxDropped, txBytes, txPackets, txErrors, txDropped };
  });
}
