export type { GetStatusResponse, InspectResponse, TopKeysResponse } from "../../generated/weir/v1/admin.js";
export { WeirError, type Reason } from "../core/errors.js";
export type * from "./api.js";
export { isOutage } from "./failures.js";
export { rateLimitHeaders } from "./headers.js";
export { WeirClient } from "./weir-client.js";
