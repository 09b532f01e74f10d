// Overrides are listed in order of their positions, and a page's token is the position of its last. So a
// listing needs no state on the server, and misses no override that stands throughout it.
import type { ListOverridesRequest, ListOverridesResponse, Override } from "../../generated/weir/v1/admin.js";

const DEFAULT_PAGE_SIZE = 100;
/** With the longest keys, reasons and lists of limits, a thousand would not fit in one message. */
const PAGE_CHARACTERS = 1_000_000;

/** Keeps the first page of the overrides that it is offered, in any order and perhaps twice. */
export class OverridePage {
  private readonly after: string;
  private readonly size: number;
  private byPosition = new Map<string, Override>();
  /** Once some are left out: the position of the last that can be on the page. */
  private last: string | undefined;

  constructor({ pageToken, pageSize = DEFAULT_PAGE_SIZE }: ListOverridesRequest) {
    this.after = positionOf(pageToken)!;
    this.size = pageSize;
  }

  offer(override: Override): void {
    const position = positionFor(override);
    if (position <= this.after || (this.last !== undefined && position > this.last)) return;
    this.byPosition.set(position, override);
    if (this.byPosition.size > 2 * this.size) this.trim();
  }

  /** Takes another page of the same listing. Nothing after its end may be shown yet, if it has a sequel. */
  merge({ overrides, nextPageToken }: ListOverridesResponse): void {
    for (const override of overrides) this.offer(override);
    const last = positionOf(nextPageToken);
    if (last && (this.last === undefined || last < this.last)) this.last = last;
  }

  finish(): ListOverridesResponse {
    this.trim();
    const nextPageToken = Buffer.from(this.last ?? "").toString("base64url");
    return { overrides: [...this.byPosition.values()], nextPageToken };
  }

  private trim(): void {
    const { last } = this;
    const sorted = [...this.byPosition].sort(([a], [b]) => (a < b ? -1 : 1));
    let characters = 0;
    const kept = sorted.filter(
      ([position, override], index) =>
        index < this.size &&
        (last === undefined || position <= last) &&
        (characters += JSON.stringify(override).length) <= PAGE_CHARACTERS,
    );
    if (kept.length < sorted.length) this.last = kept.at(-1)![0];
    this.byPosition = new Map(kept);
  }
}

export function mergeOverrides(
  request: ListOverridesRequest,
  parts: readonly ListOverridesResponse[],
): ListOverridesResponse {
  const page = new OverridePage(request);
  for (const part of parts) page.merge(part);
  return page.finish();
}

/** The position that a token stands for; or nothing, if it is no token. */
export function positionOf(token: string): string | undefined {
  const position = Buffer.from(token, "base64url").toString();
  return token === "" || position.endsWith(END) ? position : undefined;
}

/** Ends each part of a position. It sorts before all else, and a NUL in a name is escaped to come just after. */
const END = "\0\0";

function positionFor({ namespace, key, policy }: Override): string {
  return [namespace, key, policy].map((part) => part.replaceAll("\0", "\0\x01") + END).join("");
}
