// The admin's side of overrides. `Planner` applies them to checks.
import { createHash } from "node:crypto";
import type { Logger } from "pino";
import type {
  DeleteOverrideRequest,
  ListOverridesRequest,
  ListOverridesResponse,
  Override,
  SetOverrideRequest,
} from "../../generated/weir/v1/admin.js";
import type { Context } from "../api/context.js";
import { OverridePage } from "../api/override-pages.js";
import { expected } from "../core/errors.js";
import * as stored from "../core/kinds/override.js";
import { OVERRIDE } from "../core/label.js";
import type { Place, Shard } from "../core/shard.js";
import type { StoredValue } from "../core/stored-value.js";
import type { Moment } from "../core/timeline.js";
import type { Ledger } from "../journal/ledger.js";
import { termsAsText, termsIn } from "../policy/override.js";
import type { PolicySet } from "../policy/policy-set.js";
import { scanValues } from "./scan.js";

export class Overrides {
  constructor(
    private readonly ledger: Ledger,
    private readonly policies: { readonly current: PolicySet },
    private readonly logger: Logger,
  ) {}

  async set(place: Place, request: SetOverrideRequest, now: Moment): Promise<Override> {
    const { policy, reason, ttlMs } = request;
    this.policies.current.get(policy).checkOverride(request);
    const terms = termsAsText(request);
    const override = this.describe(request, stored.setOverride(place, policy, { terms, reason, ttlMs }, now));
    await this.ledger.committed();
    this.logger.info({ ...logFieldsOf(request), terms, ttlMs, reason }, "set an override");
    return override;
  }

  async delete(place: Place, request: DeleteOverrideRequest, now: Moment): Promise<boolean> {
    const deleted = stored.deleteOverride(place, request.policy, now);
    await this.ledger.committed();
    if (deleted) this.logger.info(logFieldsOf(request), "deleted an override");
    return deleted;
  }

  async list(request: ListOverridesRequest, context: Context): Promise<ListOverridesResponse> {
    const { namespace, policy } = request;
    const page = new OverridePage(request);
    await scanValues(this.ledger, OVERRIDE, context, (value, shard) => {
      const override = this.read(value, shard);
      if (!override || (policy !== "" && override.policy !== policy)) return;
      if (namespace === undefined || override.namespace === namespace) page.offer(override);
    });
    return page.finish();
  }

  /** Of an entry that has just been opened, unless its time is up. */
  read(value: StoredValue, shard: Shard): Override | undefined {
    const override = stored.readOverride(value);
    const { policy } = shard.retentions.ofLabel(value.label)!;
    return override && this.describe({ ...value.key.decode(), policy }, override);
  }

  private describe(
    { namespace, key, policy }: DeleteOverrideRequest,
    { terms: text, ...rest }: stored.StoredOverride,
  ): Override {
    const terms = termsIn(text);
    let problem = "";
    try {
      this.policies.current.get(policy).checkOverride(terms);
    } catch (error) {
      problem = expected(error).message;
    }
    return { namespace, key, policy, ...terms, ...rest, problem };
  }
}

/** A key may be an e-mail address or a token, so the log has only enough of its digest to look it up by. */
function logFieldsOf({ namespace, key, policy }: DeleteOverrideRequest): object {
  return { namespace, policy, keySha256: createHash("sha256").update(key).digest("hex").slice(0, 16) };
}
