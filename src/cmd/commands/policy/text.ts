import { escapeControlCharacters } from '../../../base/text.ts';

/** A line of a report, in which users' text can neither drive the terminal nor pass for another line. */
export function oneLine(text: string): string {
  return `${escapeControlCharacters(text.replace(/\s*\n\s*/g, ' '))}\n`;
}
