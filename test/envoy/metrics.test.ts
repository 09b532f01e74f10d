import { appendFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import type { Settings } from "../../src/node/settings.js";
import { descriptor, serveEnvoy } from "./envoy-rpc.js";

const LIMITS = `
- { key: path, value: "/api/*", share_threshold: true, rate_limit: { unit: day, requests_per_unit: 1 } }
- { key: trial, shadow_mode: true, rate_limit: { unit: minute, requests_per_unit: 1 } }
- { key: staff, rate_limit: { unlimited: true } }
- { key: plan, descriptors: [{ key: tokens, rate_limit: { unit: hour, requests_per_unit: 100 } }] }
- { key: quota, quota_mode: true, rate_limit: { unit: hour, requests_per_unit: 1 } }
`;

async function monitored(limits = LIMITS, settings: Partial<Settings> = {}) {
  const node = await serveEnvoy(limits, { metricsListen: { host: "127.0.0.1", port: 0 }, ...settings });
  /** A metric's samples, each under its labels' values. */
  const scrape = async (name: string) => {
    const page = await (await fetch(`http://${node.metricsAddress}/metrics`)).text();
    const samples = [...page.matchAll(new RegExp(`^weir_${name}_total(\\{.*\\})? (\\d+)$`, "gm"))];
    const valuesIn = (labels = "") => [...labels.matchAll(/"(.*?)"/g)].map(([, value]) => value).join(" ");
    return Object.fromEntries(samples.map(([, labels, value]) => [valuesIn(labels), Number(value)]));
  };
  return { ...node, scrape };
}

describe("Envoy's metrics", () => {
  it("count verdicts by rule from zero, with no caller's text in a label", async () => {
    const { ask, call, scrape } = await monitored();
    await ask("path=/api/a", "trial=a", "staff=a", "other=a");
    await scrape("envoy_decisions");
    const own = descriptor("x=y", 1, { limit: { requests_per_unit: 1, unit: "DAY" } });
    await ask("path=/api/b", "trial=a", "staff=b", own);
    await call({ domain: "other", descriptors: [own] });
    expect(await scrape("envoy_decisions")).toEqual({
      "d (request) allowed": 1,
      "d (request) refused": 0,
      "d path=/api/* allowed": 1,
      "d path=/api/* refused": 1,
      "d plan,tokens allowed": 0,
      "d plan,tokens refused": 0,
      "d quota allowed": 0,
      "d quota refused": 0,
      "d staff allowed": 2,
      "d trial allowed": 1,
      "d trial shadow_refused": 1,
    });
    expect(await scrape("envoy_unknown_domain")).toEqual({ "": 1 });
  });

  it("start a reloaded rule at zero, but no more than a thousand rules", async () => {
    const { scrape, reload, file } = await monitored();
    await scrape("envoy_cost");
    const rule = (value: number) => `- { key: k, value: ${value}, rate_limit: { unit: day } }\n`;
    await reload(() => appendFileSync(file, Array.from({ length: 1100 }, (_, at) => rule(at)).join("")));
    const costs = await scrape("envoy_cost");
    expect([costs["d k=0 refused"], costs["d k=1099 refused"]]).toEqual([0, undefined]);
  });

  it("add up costs, and the part of them in the last fifth of the limit", async () => {
    const { ask, scrape } = await monitored();
    for (const cost of [70, 15, 0, 5, 40]) await ask(descriptor("plan=a tokens=a", cost));
    await ask(descriptor("plan=a tokens=a", 35, { is_negative_hits: true }));
    expect(await scrape("envoy_cost")).toMatchObject({
      "d plan,tokens allowed": 90,
      "d plan,tokens refused": 40,
    });
    expect(await scrape("envoy_near_limit")).toMatchObject({ "d plan,tokens": 10, "d quota": 0 });
  });

  it("count as a shadow's refusal only a request that passed because of one", async () => {
    const { ask, scrape } = await monitored();
    await ask("quota=a", "trial=a", "path=/api/a");
    expect(await ask("quota=a", "quota=b")).toMatch(/^OK: OVER_LIMIT/);
    expect(await scrape("decisions")).toMatchObject({ " refused": 0 });
    await ask(descriptor("plan=a tokens=a", 150));
    await ask(descriptor("plan=a tokens=a", 1, { is_negative_hits: true }));
    expect(await ask("trial=a", "path=/api/a")).toMatch(/^OVER_LIMIT/);
    expect(await scrape("shadow_refusals")).toEqual({ "": 0 });
    await ask("trial=a");
    expect(await scrape("shadow_refusals")).toEqual({ "": 1 });
  });

  it("show what --envoy-shadow-mode lets through", async () => {
    const { ask, scrape } = await monitored(LIMITS, { envoyShadowMode: true });
    const own = descriptor("x=y", undefined, { limit: { requests_per_unit: 0, unit: "DAY" } });
    await ask("path=/api/a", "quota=a");
    expect(await ask("path=/api/a", "quota=a", own)).toBe("OK: OK 0, OK 0, OK 0");
    expect(await scrape("envoy_decisions")).toMatchObject({
      "d (request) shadow_refused": 1,
      "d path=/api/* shadow_refused": 1,
      "d quota shadow_refused": 1,
      "d plan,tokens shadow_refused": 0,
    });
  });
});
