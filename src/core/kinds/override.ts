import { MAX_AMOUNT } from "../bounds.js";
import { labelFor, OVERRIDE } from "../label.js";
import type { Place } from "../shard.js";
import type { StoredValue } from "../stored-value.js";
import type { Moment } from "../timeline.js";

/** A key's override under one policy. What its terms mean is the policy's business. */
export interface StoredOverride {
  readonly terms: string;
  readonly reason: string;
  readonly setAtMs: number;
  /** Zero means never. */
  readonly expiresAtMs: number;
}

/** The terms of a key's override, if it has one. Its entry is in the same hash chain as the policy's log. */
export function overrideTermsOf(place: Place, policy: string, now: Moment): string | undefined {
  if (place.shard.table.countOf(OVERRIDE) === 0) return undefined;
  const value = open(place, policy, now);
  return value && isInForce(value) ? value.fields.text() : undefined;
}

/** Of an entry that has just been opened. */
export function readOverride(value: StoredValue): StoredOverride | undefined {
  if (!isInForce(value)) return undefined;
  const { fields, newest, lifetimeMs } = value;
  const expiresAtMs = lifetimeMs === MAX_AMOUNT ? 0 : newest + lifetimeMs;
  return { terms: fields.text(), reason: fields.text(), setAtMs: newest, expiresAtMs };
}

/** The policy is loaded. A `ttlMs` of zero means until it is deleted. */
export function setOverride(
  place: Place,
  policy: string,
  { terms, reason, ttlMs }: { terms: string; reason: string; ttlMs: number },
  now: Moment,
): StoredOverride {
  const value = open(place, policy, now)!;
  place.shard.claimRoom(place.key);
  value
    .begin(value.now, false, ttlMs || MAX_AMOUNT, 0)
    .text(terms)
    .text(reason);
  place.shard.save(value);
  return readOverride(open(place, policy, now)!)!;
}

/** Says whether there was one. It works for a policy that is no longer loaded, too. */
export function deleteOverride(place: Place, policy: string, now: Moment): boolean {
  const value = open(place, policy, now);
  return value !== undefined && isInForce(value) && place.shard.remove(value);
}

function open({ shard, key }: Place, policy: string, now: Moment): StoredValue | undefined {
  const retention = shard.retentions.ofPolicy(policy);
  return retention && shard.value.open(key, labelFor(OVERRIDE, retention.label), now);
}

/** It ends on time, though its entry has a moment's grace like any other. */
function isInForce({ isLive, ageMs, lifetimeMs }: StoredValue): boolean {
  return isLive && ageMs < lifetimeMs;
}
