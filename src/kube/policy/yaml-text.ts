import { MAX_ALIAS_EXPANSION } from '../manifest/limits.ts';
import { parseDocument } from '../manifest/read/events.ts';
import { ValueBuilder } from '../manifest/read/values.ts';

/** Reads YAML that stands inside a text, by the same rules as a manifest. */
export function parseYamlText(text: string): unknown {
  if (text.trim() === '') return null;
  return new ValueBuilder(parseDocument(text), { budget: { characters: MAX_ALIAS_EXPANSION + text.length } }).build();
}
