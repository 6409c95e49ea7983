const MAX_NAME_LENGTH = 63;
const ID_DIGITS = 8;

/** `POD-CONTAINER-ID`, cut to the letters, digits and dashes that an engine takes. */
export function instanceName(pod: string, container: string, id: string): string {
  const room = MAX_NAME_LENGTH - ID_DIGITS - 2;
  const sanitize = (name: string, maxLength: number): string => name.replace(/[^A-Za-z0-9]+/g, '-').slice(0, maxLength);
  const second = sanitize(container, Math.max(room - pod.length - 'pod-'.length, 20));
  const first = sanitize(/^[A-Za-z]/.test(pod) ? pod : `pod-${pod}`, room - second.length);
  return `${first}-${second}-${instanceSuffix(id)}`.replace(/-+/g, '-');
}

export function instanceSuffix(id: string): string {
  return id.slice(0, ID_DIGITS);
}

/** Whether `instanceName` can have given it. */
export function isInstanceName(name: string): boolean {
  return new RegExp(`^[A-Za-z].*-.+-[0-9a-f]{${ID_DIGITS}}$`).test(name);
}
