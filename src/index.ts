export { HitCounter, RateLimiter } from "./core/in-process.js";
