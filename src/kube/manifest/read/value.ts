import { LxpodError } from '../../../base/errors.ts';
import { Field } from '../field.ts';
import { MAX_ALIAS_EXPANSION } from '../limits.ts';
import { splitDocuments } from './documents.ts';
import { parseDocument, YamlError } from './events.ts';
import { ValueBuilder } from './values.ts';

/** Reads a text that holds one YAML or JSON document, of any shape. Throws `invalid`, with the line. */
export function readValue(text: string): { value: unknown; duplicateFields: string[] } {
  const [{ start, end } = { start: 0, end: 0 }, another] = splitDocuments(text);
  if (another) throw new LxpodError('invalid', 'it holds more than one document');
  try {
    const builder = new ValueBuilder(parseDocument(text.slice(start, end)), {
      budget: { characters: MAX_ALIAS_EXPANSION },
    });
    const value = builder.build();
    const duplicateFields = builder.duplicates.map(
      ({ path }) => path.reduce<Field>((parent, step) => new Field(undefined, parent, step), new Field(undefined)).name,
    );
    return { value, duplicateFields };
  } catch (cause) {
    if (!(cause instanceof YamlError)) throw cause;
    const line = text.slice(0, start + cause.offset).split('\n').length;
    throw new LxpodError('invalid', `line ${line}: ${cause.message}`, { cause });
  }
}
