/** Removes a field, if it is set, and warns of that. */
export type Drop = (key: string, why: string) => void;

/** Fills in a decoded struct, whose children have their defaults already. */
export type Defaulter = (value: never, drop: Drop) => void;

/** For defaults that depend on nothing else. They must be scalars, as objects would be shared. */
export function constants(defaults: Record<string, string | number | boolean>): Defaulter {
  const entries = Object.entries(defaults);
  return (value: Record<string, unknown>) => {
    for (const [key, constant] of entries) value[key] ??= constant;
  };
}

export function gatedBy(gate: string): string {
  return `the API server drops this field unless its ${gate} feature gate is on`;
}
