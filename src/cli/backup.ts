import type { Command } from 'commander';
import { JSON_OPTION, print } from './print.js';

export function addBackupCommand(program: Command): void {
  program
    .command('backup')
    .description('copy a store to a new file; safe on a store in use')
    .argument('<store>', 'an SQLite file or a postgres:// URL')
    .argument('<file>', 'the backup to make')
    .option(...JSON_OPTION)
    .addHelpText('after', '\nExample:\n  holdfast backup app.db monday.backup')
    .action(async (store: string, file: string, _, command: Command) => {
      const { backUpStore } = await import('../runtime/offline.js');
      await backUpStore(store, file);
      print(command, { file }, () => `Wrote ${file}. It opens only through \`holdfast restore\`.`);
    });
}
