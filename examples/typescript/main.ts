// Counts a hit, checks a limit, and streams more checks.
import { isOutage, WeirClient, type Decision } from "weir-grpc/client";

const CHECK = { key: "example:shared", limit: 10, windowMs: 600_000 };

const weir = new WeirClient(process.env.WEIR_ADDRESS || "127.0.0.1:50051", {
  // Long enough to connect on a busy machine. A service that keeps its connection can allow far less.
  timeoutMs: 5000,
  // Fail open: this limit guards capacity, so an outage of Weir should not become ours.
  // A limit that guards logins or money should refuse instead.
  onOutage: "allow",
});

function print({ allowed, error }: Decision): void {
  console.log(
    error ? `weir is unavailable (${error.reason}): letting the request through` : `allowed: ${allowed}`,
  );
}

try {
  const { hits } = await weir.hit({ key: "example:page" });
  console.log(`hits: ${hits}`);
} catch (error) {
  if (!isOutage(error)) throw error;
  console.log(`weir is unavailable (${error.reason}): the hit may not be counted`);
}

print(await weir.allow(CHECK));

// Calls that are made together share a message on the client's stream.
const decisions = await Promise.all([weir.allow(CHECK), weir.allow(CHECK), weir.allow(CHECK)]);
decisions.forEach(print);

await weir.close();
