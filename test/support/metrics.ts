/** Reads Prometheus' text format. `sum(name, labels)` adds up the series of that name that have those labels. */
export function parseMetrics(text) {
  const series = [...text.matchAll(/^(\w+)(?:\{(.*)\})? (\S+)(?: \d+)?$/gm)].map(([, name, labels = '', value]) => ({
    name,
    labels: Object.fromEntries([...labels.matchAll(/(\w+)="([^"]*)"/g)].map(([, key, each]) => [key, each])),
    value: Number(value),
  }));
  const sum = (name, wanted = {}) =>
    series
      .filter((each) => each.name === name && Object.entries(wanted).every(([key, is]) => each.labels[key] === is))
      .reduce((total, { value }) => total + value, 0);
  return { series, sum };
}
