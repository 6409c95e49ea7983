const MAX_ENTRIES = 5000;
const MAX_KEY_LENGTH = 2000;

/** Keeps what `make` returns for recent texts. Objects supply some of them, so the memory is bounded. */
export function memoize<T>(make: (text: string) => T): (text: string) => T {
  const cache = new Map<string, T>();
  return (text) => {
    let value = cache.get(text);
    if (value === undefined) {
      value = make(text);
      if (cache.size >= MAX_ENTRIES) cache.clear();
      if (text.length <= MAX_KEY_LENGTH) cache.set(text, value);
    }
    return value;
  };
}
