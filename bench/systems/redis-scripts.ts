/**
 * Exact sliding logs in Lua, with as few calls as an admission allows. They take a limit and a window in
 * ms, and use Redis's clock. They drop old entries only when the log is full, and answer with a bare
 * verdict: what remains, or how long to wait, would cost Redis more. Numbers go to Redis through "%d",
 * which is quicker than its own conversion.
 */

const NOW_MS = `
  local time = redis.call("TIME")
  local now = time[1] * 1000 + math.floor(time[2] / 1000)`;

export const SCRIPTS = {
  /** The last `limit` admissions. It adds first, and takes that back on a refusal. */
  list: `${NOW_MS}
    if redis.call("RPUSH", KEYS[1], string.format("%d", now)) > tonumber(ARGV[1]) then
      if tonumber(redis.call("LINDEX", KEYS[1], "0")) > now - ARGV[2] then
        redis.call("RPOP", KEYS[1])
        return 0
      end
      redis.call("LPOP", KEYS[1])
    end
    redis.call("PEXPIRE", KEYS[1], ARGV[2])
    return 1`,

  /** The same list, for loads that are mostly refused: a refusal saves two calls, an admission adds one. */
  "list read first": `${NOW_MS}
    local oldest = redis.call("LINDEX", KEYS[1], "-" .. ARGV[1])
    if oldest then
      if tonumber(oldest) > now - ARGV[2] then return 0 end
      redis.call("LPOP", KEYS[1])
    end
    redis.call("RPUSH", KEYS[1], string.format("%d", now))
    redis.call("PEXPIRE", KEYS[1], ARGV[2])
    return 1`,

  /** A script takes more than a microsecond, so the time in microseconds is a unique member. */
  "sorted set": `
    local time = redis.call("TIME")
    local now = time[1] * 1000000 + time[2]
    local excess = redis.call("ZCARD", KEYS[1]) - ARGV[1]
    if excess >= 0 then
      local horizon = string.format("%d", now - ARGV[2] * 1000)
      if redis.call("ZREMRANGEBYSCORE", KEYS[1], "0", horizon) <= excess then return 0 end
    end
    local stamp = string.format("%d", now)
    redis.call("ZADD", KEYS[1], stamp, stamp)
    redis.call("PEXPIRE", KEYS[1], ARGV[2])
    return 1`,
};
