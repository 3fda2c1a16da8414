import { HoldfastError } from 'holdfast';

type Commit = (...args: any[]) => Promise<void>;
type Fault = (commit: () => Promise<void>, batch: any) => Promise<void>;

const lostConnection = () => new HoldfastError('STORE_UNAVAILABLE', 'connection lost', { inDoubt: true });

export const loseRequest: Fault = () => Promise.reject(lostConnection());
export const loseReply: Fault = (commit) => commit().then(() => Promise.reject(lostConnection()));

/** Puts faults around the commits of a real store. `next` holds those for the commits to come; `always` is for all. */
export function faultyStore() {
  const faults = {
    next: [] as Fault[],
    always: undefined as Fault | undefined,
    commits: 0,
    wrapStore: (store: any) => {
      const commit: Commit = store.commit.bind(store);
      store.commit = (...args: any[]) => {
        faults.commits++;
        const fault = faults.next.shift() ?? faults.always;
        return fault ? fault(() => commit(...args), args[1]) : commit(...args);
      };
      return store;
    },
  };
  return faults;
}
