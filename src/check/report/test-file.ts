import type { Violation } from '../results.js';

export interface Replayable {
  /** The name under which the checked file exports the model or machine. */
  exportName: string;
  violation: Violation;
}

/** A vitest file that replays each counterexample. Each test fails until its bug is fixed. */
export function toTestFile(importPath: string, found: Replayable[]): string {
  const quote = JSON.stringify;
  const tests = found.map(({ exportName, violation: { property, steps } }) =>
    [
      `test(${quote(`${exportName}: ${property}`)}, () => {`,
      '  const steps = [',
      ...steps.map(({ label }) => `    ${quote(label)},`),
      '  ];',
      `  expect(replay(checked[${quote(exportName)}], { property: ${quote(property)}, steps }).reproduced).toBe(false);`,
      // The same bug may be there by other steps.
      `  expect(check(checked[${quote(exportName)}]).violations.map(({ property }) => property)).not.toContain(${quote(property)});`,
      '});',
    ].join('\n'),
  );
  const imports = [
    "import { check, replay } from 'holdfast/check';",
    "import { expect, test } from 'vitest';",
    `import * as checked from ${quote(importPath)};`,
  ];
  return `${[imports.join('\n'), ...tests].join('\n\n')}\n`;
}
