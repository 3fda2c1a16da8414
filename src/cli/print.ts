import type { Command } from 'commander';

export const JSON_OPTION = ['--json', 'print the result alone, as JSON'] as const;

/** Prints the result as JSON for scripts, or in words for people. */
export function print<T>(command: Command, result: T, inWords: (result: T) => string): void {
  console.log(command.opts().json ? JSON.stringify(result) : inWords(result));
}
