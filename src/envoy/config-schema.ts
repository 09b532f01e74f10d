// A file of envoyproxy/ratelimit's. As there, a field with nothing after it is the same as none.
import { z } from "zod";
import { Unit } from "../../generated/envoy/service/ratelimit/v3/rls.js";
import { excerpt, flag, wholeNumber } from "../config/fields.js";
import { MAX_UINT32 } from "./units.js";

const UNITS = new Map(Object.entries(Unit));
const UNIT_NAMES = "second, minute, hour, day, week, month or year";

const text = z.string().refine((text) => text.isWellFormed(), "this text is not valid Unicode");
const required = (field: string): z.ZodString => text.min(1, `${field} is empty`);

const unit = z.string().transform((name, context) => {
  const unit = UNITS.get(name.trim().toUpperCase() || "UNKNOWN");
  if (unit === undefined) context.addIssue(`unit is ${excerpt(name)}, and must be ${UNIT_NAMES}`);
  return unit;
});

const rateLimit = z
  .strictObject({
    unit: unit.nullish(),
    requests_per_unit: wholeNumber(MAX_UINT32).nullish(),
    unlimited: flag.nullish(),
    name: text.nullish(),
    replaces: z.array(z.strictObject({ name: required("a name in replaces") })).nullish(),
    report_after: flag.nullish(),
  })
  .refine(({ unit, unlimited }) => !(unlimited && unit), {
    path: ["unit"],
    error: "unlimited and unit are both set: give one of them",
  })
  .refine(({ unit, unlimited }) => unlimited === true || Boolean(unit), {
    path: ["unit"],
    error: `unit is missing: give ${UNIT_NAMES}, or else unlimited: true`,
  })
  .refine(({ name, replaces }) => !replaces?.some((replaced) => replaced.name === name), {
    path: ["replaces"],
    error: "replaces has the rule's own name",
  });

const descriptor = z.strictObject({
  key: required("key"),
  value: text.nullish(),
  rate_limit: rateLimit.nullish(),
  get descriptors() {
    return z.array(descriptor).nullish();
  },
  shadow_mode: flag.nullish(),
  share_threshold: flag.nullish(),
  quota_mode: flag.nullish(),
  report_after: flag.nullish(),
  metadata: z.record(z.string(), z.unknown()).nullish(),
  // These two put callers' values into metric names there. No label here holds a caller's text.
  detailed_metric: flag.nullish(),
  value_to_metric: flag.nullish(),
});

export type DescriptorFields = z.output<typeof descriptor>;

export const domainFileSchema = z.strictObject({
  domain: required("domain"),
  descriptors: z.array(descriptor).nullish(),
  // Generated files have one, which nothing reads.
  name: text.nullish(),
});
