import type { Field } from '../../machinery/field.ts';
import { portName, regexFormat } from '../../machinery/formats.ts';
import type { Container, PodSpec, Probe } from '../../types/core.ts';
import type { Part } from '../../types/meta.ts';

export const PROBES = ['livenessProbe', 'readinessProbe', 'startupProbe'] as const;
export const HOOKS = ['postStart', 'preStop'] as const;

type Handler = Pick<Probe, 'exec' | 'httpGet' | 'tcpSocket' | 'grpc'> & Part<Container['lifecycle'], 'preStop'>;

const HANDLERS = ['exec', 'httpGet', 'tcpSocket', 'grpc', 'sleep'] as const;
const TIMINGS = [
  'initialDelaySeconds',
  'timeoutSeconds',
  'periodSeconds',
  'successThreshold',
  'failureThreshold',
] as const;
const headerName = regexFormat(/^[-A-Za-z0-9]+$/, `a valid HTTP header must consist of letters, digits or '-'`);

export function validatePortNumberOrName(port: Field<number | string>): void {
  if (typeof port.value === 'number') port.with(port.value).between(1, 65535);
  else if (/^\d+$/.test(port.value)) port.invalid('a port name must contain a letter', 'Remove the quotes.');
  else port.with(port.value).match(portName);
}

export function validateProbesAndHooks(container: Field<Container>, pod: PodSpec): void {
  for (const name of PROBES) {
    const probe = container.get(name);
    if (!probe) continue;
    validateHandler(probe, pod);
    for (const timing of TIMINGS) probe.get(timing)?.atLeast(0);
    const grace = probe.get('terminationGracePeriodSeconds');
    grace?.atLeast(1);
    if (name === 'readinessProbe') grace?.invalid('must not be set for readinessProbes');
    else if (probe.value.successThreshold !== 1) probe.at('successThreshold').invalid('must be 1');
  }
  container.when('lifecycle', (lifecycle) => {
    for (const name of HOOKS) lifecycle.when(name, (hook) => validateHandler(hook, pod));
    const signal = lifecycle.get('stopSignal');
    if (signal && !pod.os) signal.forbidden('may not be set for containers with empty `spec.os.name`');
    else signal?.match(signalName);
  });
}

const signalName = regexFormat(
  /^SIG(?:ABRT|ALRM|BUS|CHLD|CLD|CONT|FPE|HUP|ILL|INT|IO|IOT|KILL|PIPE|POLL|PROF|PWR|QUIT|SEGV|STKFLT|STOP|SYS|TERM|TRAP|TSTP|TTIN|TTOU|URG|USR[12]|VTALRM|WINCH|XCPU|XFSZ|RTMIN(?:\+(?:[1-9]|1[0-5]))?|RTMAX(?:-(?:[1-9]|1[0-4]))?)$/,
  'must be the name of a signal, such as SIGTERM',
);

function validateHandler(handler: Field<Handler>, pod: PodSpec): void {
  const [first, ...others] = HANDLERS.filter((name) => handler.value[name]);
  for (const other of others) handler.at(other).forbidden('may not specify more than 1 handler type');
  switch (first) {
    case undefined:
      return handler.required('must specify a handler type');
    case 'exec':
      handler.at('exec').at('command').require();
      return;
    case 'httpGet':
      handler.at('httpGet').at('scheme').oneOf(['HTTP', 'HTTPS']);
      for (const header of handler.at('httpGet').at('httpHeaders').items('')) header.at('name', '').match(headerName);
      return validatePortNumberOrName(handler.at('httpGet').at('port').or(0));
    case 'tcpSocket':
      return validatePortNumberOrName(handler.at('tcpSocket').at('port').or(0));
    case 'grpc':
      return handler.at('grpc').at('port').between(1, 65535);
    case 'sleep': {
      const seconds = handler.at('sleep').at('seconds', '').or(0);
      const grace = pod.terminationGracePeriodSeconds ?? 0;
      if (seconds.value < 0 || seconds.value > grace) {
        seconds.invalid(`must be between 0 and terminationGracePeriodSeconds (${grace})`);
      }
    }
  }
}
