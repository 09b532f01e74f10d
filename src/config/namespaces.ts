import { createHash } from "node:crypto";
import { stat } from "node:fs/promises";
import type { Logger } from "pino";
import { messageOf } from "../core/errors.js";
import type { NamespaceDefinition } from "./namespaces-file.js";
import { readInThread } from "./read-in-thread.js";
import type { Source } from "./reloading.js";
import { readTokens } from "./text-files.js";

/** The namespaces in force, as plain data that holds no token. */
export interface Namespaces {
  readonly definitions: readonly NamespaceDefinition[];
  /** The digests of each token file's tokens, by its path. */
  readonly digests: ReadonlyMap<string, readonly string[]>;
  /** Whether some token file failed to load, so that its digests are those of its last good version. */
  readonly isStale: boolean;
}

/** Tokens are kept and looked up by this, so the time that a lookup takes shows nothing of a token. */
export function digestOfToken(token: string): string {
  return createHash("sha256").update(token).digest("base64");
}

/** A namespaces file and the token files that it names. */
export class NamespacesSource implements Source<Namespaces> {
  readonly name = "namespaces";
  private parsed: { version: string; definitions: Promise<NamespaceDefinition[]> } | undefined;
  private lastGood: Namespaces["digests"] = new Map();

  constructor(
    private readonly path: string,
    private readonly logger: Logger,
  ) {}

  /** Leaves out missing token files: while any listed path is missing, `Reloading` sees no change in the rest. */
  async paths(): Promise<string[]> {
    const files = [...tokenFilesOf(await this.definitions().catch(() => []))];
    const found = await Promise.allSettled(files.map((file) => stat(file)));
    return [this.path, ...files.filter((_, index) => found[index]!.status === "fulfilled")];
  }

  /**
   * A token file that has loaded before and is now broken keeps its old tokens, and the other files still load.
   * Otherwise one team's mistake could keep another team from revoking a token.
   */
  async load(): Promise<Namespaces> {
    const definitions = await this.definitions().catch(() => this.parse());
    const digests = new Map<string, readonly string[]>();
    let isStale = false;
    for (const file of tokenFilesOf(definitions)) {
      try {
        digests.set(file, (await readTokens(file)).map(digestOfToken));
      } catch (error) {
        const lastGood = this.lastGood.get(file);
        const cause = messageOf(error).includes(file) ? messageOf(error) : `${file}: ${messageOf(error)}`;
        if (!lastGood) throw new Error(cause, { cause: error });
        digests.set(file, lastGood);
        isStale = true;
        this.logger.error(
          { cause },
          "could not reload the tokens of a namespace; those loaded before stay in force",
        );
      }
    }
    this.lastGood = digests;
    return { definitions, digests, isStale };
  }

  /** Every poll asks for these, so the file is parsed only when it has changed. */
  private async definitions(): Promise<NamespaceDefinition[]> {
    const { ino, size, ctimeMs } = await stat(this.path);
    const version = [ino, size, ctimeMs].join();
    if (this.parsed?.version !== version) this.parsed = { version, definitions: this.parse() };
    return this.parsed.definitions;
  }

  private parse(): Promise<NamespaceDefinition[]> {
    return readInThread("config/namespaces-file.js", "readNamespacesFile", this.path);
  }
}

function tokenFilesOf(definitions: readonly NamespaceDefinition[]): Set<string> {
  const files = definitions.flatMap(({ tokenFile, adminTokenFile }) => [tokenFile, adminTokenFile]);
  return new Set(files.filter((file) => file !== undefined));
}
