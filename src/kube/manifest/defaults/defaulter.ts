/** Fills in a decoded struct, whose children have their defaults already. */
export type Defaulter = (value: never) => void;

/** For defaults that depend on nothing else. They must be scalars, as objects would be shared. */
export function constants(defaults: Record<string, string | number | boolean>): Defaulter {
  const entries = Object.entries(defaults);
  return (value: Record<string, unknown>) => {
    for (const [key, constant] of entries) value[key] ??= constant;
  };
}
