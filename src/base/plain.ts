/** Ids and error messages are users' text, and must not be able to drive the terminal. */
export function plain(text: string): string {
  return text.replace(/\p{Cc}+/gu, ' ');
}
