export { celFile, type CelLog, type CelPosition, type CelRow } from './ari/cel.js';
export type { AriLink, LinkSignal, LinkStatus, NewChannel } from './ari/link.js';
export { openAriLink, type AriOptions } from './ari/open-link.js';
export { AriError, type AriChannel, type AriEvent } from './ari/protocol.js';
export { LINK_DEFAULTS, type LinkTiming } from './ari/reconnecting-link.js';
export { parseContactList, readContactList, MAX_CONTACT_LIST_BYTES } from './contacts/contact-list.js';
export type { Contact, ContactList, ContactListOptions } from './contacts/contact-list.js';
export { callMachine, type CallMachineOptions } from './dialling/call-machine.js';
export { dialList, type DialListOptions } from './dialling/dial-list.js';
