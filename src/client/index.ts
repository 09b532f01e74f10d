export type {
  GetStatusResponse,
  InspectResponse,
  ListOverridesResponse,
  Override,
  TopKeysResponse,
} from "../../generated/weir/v1/admin.js";
export type { RuleUsage } from "../../generated/weir/v1/rate_limiter.js";
export { WeirError, type Reason } from "../core/errors.js";
export type * from "./api.js";
export { isOutage } from "./failures.js";
export { rateLimitHeaders } from "./headers.js";
export { ipKey } from "./ip-key.js";
export { LeaseLostError } from "./reservation.js";
export { WeirClient } from "./weir-client.js";
