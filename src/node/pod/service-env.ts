import { joinHostPort } from '../../base/net.ts';
import { getClusterIp, type Service } from '../../kube/types/core.ts';

/** The environment variables that tell a container about a Service, including Docker's legacy link variables. */
export function serviceEnvVars(service: Service): [string, string][] {
  const address = getClusterIp(service);
  const { ports = [] } = service.spec ?? {};
  if (!address) return [];
  const toEnvName = (name: string): string => name.toUpperCase().replaceAll('-', '_');
  const variables = ports.flatMap(({ name, port, protocol = 'TCP' }, index) => {
    const url = `${protocol.toLowerCase()}://${joinHostPort(address, port)}`;
    const link = `PORT_${port}_${protocol}`;
    return Object.entries({
      ...(index === 0 && { SERVICE_HOST: address, SERVICE_PORT: port, PORT: url }),
      ...(name && { [`SERVICE_PORT_${toEnvName(name)}`]: port }),
      [link]: url,
      [`${link}_PROTO`]: protocol.toLowerCase(),
      [`${link}_PORT`]: port,
      [`${link}_ADDR`]: address,
    });
  });
  return variables.map(([name, value]) => [`${toEnvName(service.metadata?.name ?? '')}_${name}`, String(value)]);
}
