import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { parseAllDocuments } from "yaml";
import { serveCommand } from "../../src/cli/serve.js";
import { formatAddress, parseAddress } from "../../src/config/address.js";
import { mustRun, ROOT } from "../support/program.js";
import { describeWith } from "../support/tools.js";

const SETTINGS = serveCommand().options.map(({ envVar }) => envVar);

interface Service {
  environment?: Record<string, string>;
  ports?: { host_ip: string }[];
  volumes?: object[];
}

async function compose(...args: string[]) {
  const config = await mustRun(["docker-compose", ...args, "config", "--format", "json"], { cwd: ROOT });
  const services: Record<string, Service> = JSON.parse(config).services;
  for (const { environment = {}, ports = [] } of Object.values(services)) {
    for (const name of Object.keys(environment)) expect(SETTINGS).toContain(name);
    for (const port of ports) expect(port.host_ip).toBe("127.0.0.1");
  }
  return services;
}

describeWith(["docker-compose"], "docker-compose.yml", () => {
  it("has one node by default, with its journal in a volume", async () => {
    const services = await compose();
    expect(Object.keys(services)).toEqual(["weir"]);
    expect(services.weir!.volumes).toMatchObject([{ type: "volume", source: "data", target: "/data" }]);
  });

  it("has a cluster whose nodes advertise their own names, and whose NATS is not published", async () => {
    const services = await compose("--profile", "cluster");
    for (const n of [1, 2, 3]) {
      expect(services[`weir-${n}`]!.environment).toMatchObject({
        WEIR_ADVERTISE: `weir-${n}:50051`,
        WEIR_NATS: expect.stringContaining(`nats-${n}:4222`),
      });
      expect(services[`nats-${n}`]!.ports).toBeUndefined();
    }
  });
});

describe("the Kubernetes example", () => {
  const [deployment] = parseAllDocuments(readFileSync(join(ROOT, "deploy/kubernetes/weir.yaml"), "utf8"));
  const env: { name: string; value?: string }[] = deployment!.toJS().spec.template.spec.containers[0].env;

  it("sets only real settings", () => {
    expect(env.map(({ name }) => name).filter((name) => !SETTINGS.includes(name))).toEqual(["POD_IP"]);
  });

  it.each([
    ["10.1.2.3", "10.1.2.3:50051"],
    ["fd00::7", "[fd00::7]:50051"],
  ])("can be reached in a pod at %s", (podIp, advertised) => {
    const addressIn = (setting: string) =>
      parseAddress(env.find(({ name }) => name === setting)!.value!.replace("$(POD_IP)", podIp));
    expect(formatAddress(addressIn("WEIR_ADVERTISE"))).toBe(advertised);
    expect([addressIn("WEIR_LISTEN").host, addressIn("WEIR_METRICS_LISTEN").host]).toEqual(["::", "::"]);
  });
});
