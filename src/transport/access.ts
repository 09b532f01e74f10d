import type { Grant, Role } from "../api/context.js";
import { digestOfToken, type Namespaces } from "../config/namespaces.js";
import type { Source } from "../config/reloading.js";
import { readTokens } from "../config/text-files.js";
import { WeirError } from "../core/errors.js";
import { CLOSED_TO_SCOPES } from "./scope.js";

const MAX_KNOWN_HEADERS = 1024;

/** What an RPC asks of a token. */
export interface Guarded {
  readonly role: Role;
  /** It keeps each call within `context.scope`. Without this, it is closed to tokens that have a scope. */
  readonly keepsScope?: boolean;
}

/** A value that reloads. */
export interface Live<Value> {
  readonly current: Value;
  onChange(listener: () => void): void;
}

/** The digests of a file's tokens. */
export function tokenSource(name: string, path: string): Source<string[]> {
  return { name, paths: () => [path], load: async () => (await readTokens(path)).map(digestOfToken) };
}

export interface TokenFiles {
  readonly callers?: Live<readonly string[]> | undefined;
  readonly admins?: Live<readonly string[]> | undefined;
  readonly namespaces?: Live<Namespaces> | undefined;
}

/** What a token is granted when a call needs each role. It has no grant for a role that it lacks. */
type Rights = Partial<Record<Role, Grant>>;

const STRANGER: Rights = { anyone: { role: "anyone" } };
const CALLER: Rights = { anyone: { role: "caller" }, caller: { role: "caller" } };
const EVERYTHING: Grant = { role: "admin" };
const ADMIN: Rights = { anyone: EVERYTHING, caller: EVERYTHING, admin: EVERYTHING };

/**
 * Who may make which call, and where. With no caller tokens and no namespaces file, anyone is a caller. Once
 * there are tokens of any kind, only an admin token opens AdminService. A token that is in several files has
 * all that each of them gives it.
 */
export class Access {
  /** Changes when the tokens do. */
  version = 0;
  /** Whether anyone is a caller, with no token. */
  readonly isOpen: boolean;
  private readonly hasTokens: boolean;
  private byDigest: ReadonlyMap<string, Rights>;
  /** Headers that held a good token, so that each is hashed once and not for every call. */
  private readonly known = new Map<string, Rights>();

  constructor(files: TokenFiles = {}) {
    const { callers, admins, namespaces } = files;
    this.isOpen = !callers && !namespaces;
    this.hasTokens = !this.isOpen || admins !== undefined;
    this.byDigest = rightsIn(files);
    const onChange = (): void => {
      this.version++;
      this.byDigest = rightsIn(files);
      this.known.clear();
    };
    for (const file of [callers, admins, namespaces]) file?.onChange(onChange);
  }

  /** Returns what a call's `authorization` header grants it, or throws if that is not enough for the RPC. */
  check(rpc: Guarded, authorization = ""): Grant {
    if (!this.hasTokens) return EVERYTHING;
    const proved = this.known.get(authorization) ?? this.identify(authorization);
    const grant = (proved ?? (this.isOpen ? CALLER : STRANGER))[rpc.role];
    if (grant?.scope && !rpc.keepsScope) throw CLOSED_TO_SCOPES;
    if (grant) return grant;
    throw proved
      ? new WeirError(
          "ADMIN_TOKEN_REQUIRED",
          "AdminService needs a token from the server's --admin-token-file, or from a namespace's admin_token_file",
        )
      : new WeirError("TOKEN_REQUIRED", "the call has no valid token: send authorization: Bearer TOKEN");
  }

  private identify(header: string): Rights | undefined {
    const token = /^bearer +(\S+) *$/i.exec(header)?.[1];
    const rights = token === undefined ? undefined : this.byDigest.get(digestOfToken(token));
    if (rights && this.known.size < MAX_KNOWN_HEADERS) this.known.set(header, rights);
    return rights;
  }
}

/** By a token's digest. */
function rightsIn({ callers, admins, namespaces }: TokenFiles): Map<string, Rights> {
  const byDigest = namespaces ? scopedRightsIn(namespaces.current) : new Map<string, Rights>();
  for (const digest of callers?.current ?? []) byDigest.set(digest, { ...byDigest.get(digest), ...CALLER });
  for (const digest of admins?.current ?? []) byDigest.set(digest, ADMIN);
  return byDigest;
}

function scopedRightsIn({ definitions, digests }: Namespaces): Map<string, Rights> {
  const byDigest = new Map<string, Partial<Record<Role, Grant & { scope?: Set<string> }>>>();
  const give = (file: string | undefined, role: Role, namespace: string): void => {
    for (const digest of file === undefined ? [] : digests.get(file)!) {
      const rights = byDigest.get(digest) ?? { anyone: { role: "caller" } };
      (rights[role] ??= { role, scope: new Set() }).scope!.add(namespace);
      byDigest.set(digest, rights);
    }
  };
  for (const { name, tokenFile, adminTokenFile } of definitions) {
    give(tokenFile, "caller", name);
    give(adminTokenFile, "caller", name);
    give(adminTokenFile, "admin", name);
  }
  return byDigest;
}
