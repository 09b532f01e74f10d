import type { Metadata } from "@grpc/grpc-js";
import { createHash, timingSafeEqual } from "node:crypto";
import type { Role } from "../api/context.js";
import type { Source } from "../config/reloading.js";
import { readTokens } from "../config/text-files.js";
import { WeirError } from "../core/errors.js";

/** Digests all have one length, so comparing them shows nothing of a token, its length included. */
class Tokens {
  private readonly digests: Buffer[];

  constructor(tokens: readonly string[]) {
    this.digests = tokens.map(digestOf);
  }

  /** Whether the call carries `authorization: Bearer TOKEN` with one of these. */
  accepts(metadata: Metadata): boolean {
    const [header = ""] = metadata.get("authorization");
    const token = /^bearer +(\S+) *$/i.exec(header.toString())?.[1];
    if (token === undefined) return false;
    const digest = digestOf(token);
    return this.digests.reduce((isKnown, known) => timingSafeEqual(known, digest) || isKnown, false);
  }
}

function digestOf(token: string): Buffer {
  return createHash("sha256").update(token).digest();
}

export function tokenSource(name: string, path: string): Source<Tokens> {
  return { name, paths: () => [path], load: async () => new Tokens(await readTokens(path)) };
}

interface LiveTokens {
  readonly current: Tokens;
  onChange(listener: () => void): void;
}

/**
 * Who may make which call. Without caller tokens, anyone is a caller. Once there are tokens of either
 * kind, only an admin token opens AdminService, which lists every team's keys.
 */
export class Access {
  /** Changes when the tokens do. */
  version = 0;

  constructor(
    private readonly callers?: LiveTokens,
    private readonly admins?: LiveTokens,
  ) {
    for (const tokens of [callers, admins]) tokens?.onChange(() => this.version++);
  }

  refusalOf(role: Role, metadata: Metadata): WeirError | undefined {
    const { callers, admins } = this;
    if (!callers && (role === "caller" || !admins)) return undefined;
    const isCaller = callers?.current.accepts(metadata) ?? false;
    if ((isCaller && role === "caller") || admins?.current.accepts(metadata)) return undefined;
    if (isCaller) {
      return new WeirError(
        "ADMIN_TOKEN_REQUIRED",
        "AdminService needs a token from the server's --admin-token-file",
      );
    }
    return new WeirError("TOKEN_REQUIRED", "the call has no valid token: send authorization: Bearer TOKEN");
  }
}
