import type { TestProject } from 'vitest/node';
import { startPostgres } from './postgres-server.js';

declare module 'vitest' {
  interface ProvidedContext {
    postgres: { url: string; bin: string } | null;
  }
}

export default async function setup(project: TestProject) {
  try {
    const { url, bin, stop } = await startPostgres();
    project.provide('postgres', { url, bin });
    return stop;
  } catch (error) {
    const reason = String((error as { stderr?: unknown }).stderr ?? '').trim() || String(error);
    const message = `NOT RUN: every suite named "on postgres" needs a PostgreSQL server: ${reason}`;
    if (process.env.CI === 'true') throw new Error(message, { cause: error });
    project.provide('postgres', null);
    return () => console.error(message);
  }
}
