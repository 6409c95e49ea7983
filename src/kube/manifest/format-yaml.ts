// Writes YAML in kubectl's style, with the keys in the order given.
import { dump, DUMP_SCHEMA, intCoreTag, intYaml11Tag } from 'js-yaml';

// Integers beyond 2^53 are BigInts, and a string that YAML 1.1 or 1.2 would read as an integer must be quoted.
const schema = DUMP_SCHEMA.withTags({
  ...intYaml11Tag,
  checkPattern: (text) => intYaml11Tag.checkPattern(text) || intCoreTag.checkPattern(text),
  identify: (value) => typeof value === 'bigint' || intYaml11Tag.identify(value),
});

export function formatYaml(value: unknown): string {
  return dump(value, {
    seqNoIndent: true,
    lineWidth: -1,
    quoteStyle: 'double',
    noRefs: true,
    skipInvalid: true,
    schema,
  });
}
