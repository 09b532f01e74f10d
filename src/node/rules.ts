import type { Windows } from "../journal/ledger.js";
import { PolicySet } from "../policy/policy-set.js";
import type { StoreContext } from "../routing/store.js";
import type { Settings } from "./settings.js";

/** The part of a store's context that comes from the operator's files. */
export interface Rules extends Pick<
  StoreContext,
  "policies" | "windows" | "onWindowsChange" | "configStatus"
> {
  close(): void;
}

export function loadRules(settings: Settings): Promise<Rules> {
  const policies = { current: new PolicySet() };
  const windows = (): Windows =>
    new Map([
      ["", settings.counterRetention],
      ...[...policies.current.byName].map(([name, policy]) => [name, policy.longestWindowMs] as const),
    ]);
  return Promise.resolve({
    policies,
    windows,
    onWindowsChange: () => undefined,
    configStatus: () => ({}),
    close: () => undefined,
  });
}
