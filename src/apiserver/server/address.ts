// Where the TLS endpoint listens, which the daemon notes for `lxpod kubeconfig`.
import { join } from 'node:path';
import type { Paths } from '../../base/host/paths.ts';
import { readRecord, writeRecord } from '../../base/state/record.ts';

export interface Address {
  readonly host: string;
  readonly port: number;
}

export interface RecordedAddress extends Address {
  /** Whether the port stands in for the default one, and so lasts only as long as the daemon. */
  readonly isStandIn: boolean;
}

/** Clear of the ports of kube-apiserver, k3s, MicroK8s, the engines and their kin, and of node ports. */
export const DEFAULT_ADDRESS: Address = { host: '127.0.0.1', port: 26443 };

const FORMAT = 1;

export function addressFile(paths: Paths): string {
  return join(paths.run, 'api-address.json');
}

export function recordAddress(paths: Paths, address: RecordedAddress): Promise<void> {
  return writeRecord(addressFile(paths), FORMAT, address);
}

export function readRecordedAddress(paths: Paths): Promise<RecordedAddress | undefined> {
  return readRecord(addressFile(paths), FORMAT);
}
