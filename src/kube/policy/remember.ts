const MAX_KEPT = 5000;
const MAX_KEY_LENGTH = 2000;

/** Keeps what `make` returns for recent texts. Objects supply some of them, so the memory is bounded. */
export function remember<T>(make: (text: string) => T): (text: string) => T {
  const kept = new Map<string, T>();
  return (text) => {
    let value = kept.get(text);
    if (value === undefined) {
      value = make(text);
      if (kept.size >= MAX_KEPT) kept.clear();
      if (text.length <= MAX_KEY_LENGTH) kept.set(text, value);
    }
    return value;
  };
}
