import * as specs from '../supervisors/specs.js';
import type { Runtime } from './runtime.js';

// The supervisors lie below the runtime, so they know it only as a type parameter. This fills that in.

export type ServiceArgs = specs.ServiceArgs<Runtime>;
export type ServiceOptions = specs.ServiceOptions<Runtime>;
export type ServiceSpec = specs.ServiceSpec<Runtime>;
export type SupervisorOptions = specs.SupervisorOptions<Runtime>;
export type SupervisorSpec = specs.SupervisorSpec<Runtime>;
export type ChildSpec = specs.ChildSpec<Runtime>;

/** A long-lived task with no stored state, such as a connection or a server. */
export const service: (options: ServiceOptions) => ServiceSpec = specs.service;

/** Starts its children in order, restarts them by its strategy, and stops them in reverse. */
export const supervisor: (options: SupervisorOptions) => SupervisorSpec = specs.supervisor;
