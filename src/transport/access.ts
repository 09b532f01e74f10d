import { createHash, timingSafeEqual } from "node:crypto";
import type { Role } from "../api/context.js";
import type { Source } from "../config/reloading.js";
import { readTokens } from "../config/text-files.js";
import { WeirError } from "../core/errors.js";

const MAX_KNOWN_HEADERS = 1024;

/** Digests all have one length, so comparing them shows nothing of a token, its length included. */
class Tokens {
  private readonly digests: Buffer[];

  constructor(tokens: readonly string[]) {
    this.digests = tokens.map(digestOf);
  }

  /** Whether an `authorization` header is `Bearer TOKEN` with one of these. */
  accepts(header: string): boolean {
    const token = /^bearer +(\S+) *$/i.exec(header)?.[1];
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
  /** Headers that held a good token, so that each is hashed once and not for every call. */
  private readonly known = new Map<string, Role>();

  constructor(
    private readonly callers?: LiveTokens,
    private readonly admins?: LiveTokens,
  ) {
    const onChange = (): void => {
      this.version++;
      this.known.clear();
    };
    for (const tokens of [callers, admins]) tokens?.onChange(onChange);
  }

  /** Whether anyone is a caller, with no token. */
  get isOpen(): boolean {
    return !this.callers;
  }

  /** Returns the role that a call's `authorization` header gives it, or throws if that is less than `needed`. */
  check(needed: Role, authorization = ""): Role {
    const { callers, admins } = this;
    if (!callers && !admins) return "admin";
    const proved = this.known.get(authorization) ?? this.identify(authorization);
    const role = proved ?? (callers ? "anyone" : "caller");
    if (role === "admin" || role === needed || needed === "anyone") return role;
    throw proved
      ? new WeirError(
          "ADMIN_TOKEN_REQUIRED",
          "AdminService needs a token from the server's --admin-token-file",
        )
      : new WeirError("TOKEN_REQUIRED", "the call has no valid token: send authorization: Bearer TOKEN");
  }

  private identify(header: string): Role | undefined {
    const { callers, admins, known } = this;
    const role = admins?.current.accepts(header)
      ? "admin"
      : callers?.current.accepts(header)
        ? "caller"
        : undefined;
    if (role && known.size < MAX_KNOWN_HEADERS) known.set(header, role);
    return role;
  }
}
