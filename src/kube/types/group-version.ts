// An `apiVersion` is GROUP/VERSION, or only the version in the core group, whose name is empty.

export function apiVersionOf({ group, version = '' }: { group?: string; version?: string }): string {
  return group ? `${group}/${version}` : version;
}

export function splitApiVersion(apiVersion = ''): { group: string; version: string } {
  const slash = apiVersion.indexOf('/');
  return { group: apiVersion.slice(0, Math.max(slash, 0)), version: apiVersion.slice(slash + 1) };
}

export function groupOf({ apiVersion }: { apiVersion?: string }): string {
  return splitApiVersion(apiVersion).group;
}

/** Appends the group of `type` to the name of a kind or a resource, as in `deployments.apps`. */
export function withGroup(name: string, type: { apiVersion?: string }): string {
  const group = groupOf(type);
  return group ? `${name}.${group}` : name;
}

/** Such as `pod` or `deployment.apps`. */
export function qualifiedKind(type: { apiVersion: string; kind: string }): string {
  return withGroup(type.kind.toLowerCase(), type);
}
