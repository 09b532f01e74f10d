import type { Store, StoreContext } from "../routing/store.js";
import { dataDirOf, type Settings } from "./settings.js";
import { SingleStore } from "./single-store.js";

export function createStore(settings: Settings, context: StoreContext): Promise<Store> {
  const storage = { directory: dataDirOf(settings), fsync: settings.fsync ?? "second" };
  return Promise.resolve(new SingleStore(settings.ephemeral ? undefined : storage, context));
}
