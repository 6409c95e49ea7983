import { escapeControlCharacters } from '../../../base/text.ts';

/** Formats a report line. Text from users' files can neither send terminal escapes nor fake a further line. */
export function oneLine(text: string): string {
  return `${escapeControlCharacters(text.replace(/\s*\n\s*/g, ' '))}\n`;
}
