export { calleeByLastDigit, type Callee } from './pbx/callees.js';
export { simulatePbx, type InProcessPbx } from './pbx/in-process.js';
export type { Faults, LostRequest } from './pbx/network.js';
export type { Invite, Pbx, PbxOptions } from './pbx/pbx.js';
export { startAriSimulator, type AriSimulator, type AriSimulatorOptions } from './pbx/server.js';
