// Makes a fresh checkout runnable: installs the locked dependencies when they are missing or stale, then builds.
import { execSync } from 'node:child_process';
import { statSync } from 'node:fs';

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const installed = changedAt('node_modules/.package-lock.json') >= changedAt('package-lock.json');

// `npm ci` builds too, through the `prepare` script. Its output goes to stderr, so that `--json` stays clean.
execSync(installed ? 'npm run --silent build' : 'npm ci --include=dev', { stdio: ['ignore', 2, 2] });
