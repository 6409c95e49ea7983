/**
 * A duration of `from` seconds or more is shown in this unit. Below `detailedBelow` units, the next smaller unit
 * follows.
 */
const UNITS = [
  { from: 2 * 365 * 86_400, size: 365 * 86_400, symbol: 'y', detailedBelow: 8 },
  { from: 2 * 86_400, size: 86_400, symbol: 'd', detailedBelow: 8 },
  { from: 3 * 3600, size: 3600, symbol: 'h', detailedBelow: 8 },
  { from: 120, size: 60, symbol: 'm', detailedBelow: 10 },
  { from: 0, size: 1, symbol: 's', detailedBelow: 0 },
];

/** A length of time to two or three figures, as in kubectl's AGE column: `95s`, `4m12s`, `37h`, `2d3h`. */
export function humanDuration(milliseconds: number): string {
  if (!(milliseconds > -2000)) return '<invalid>';
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  const [unit, smaller] = UNITS.filter(({ from }) => seconds >= from);
  if (!unit || !smaller) return `${seconds}s`;
  const count = Math.floor(seconds / unit.size);
  const rest = count < unit.detailedBelow ? Math.floor((seconds % unit.size) / smaller.size) : 0;
  return `${count}${unit.symbol}${rest > 0 ? `${rest}${smaller.symbol}` : ''}`;
}

export function ageOf(time: string | undefined): string {
  return time ? humanDuration(Date.now() - Date.parse(time)) : '<unknown>';
}
