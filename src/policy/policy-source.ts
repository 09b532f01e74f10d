import { readInThread } from "../config/read-in-thread.js";
import type { Source } from "../config/reloading.js";
import type { PolicyFile } from "./policy-file.js";
import { PolicySet } from "./policy-set.js";

export function policySource(path: string): Source<PolicySet> {
  return {
    name: "policies",
    paths: () => [path],
    async load() {
      const file = await readInThread<PolicyFile>("policy/policy-file.js", "readPolicyFile", path);
      return new PolicySet(file.definitions, file.digest);
    },
  };
}
