import { quote } from "../core/errors.js";
import { formatDuration } from "../core/rule.js";

/** What a terminal would act on, or hide. */
const UNPRINTABLE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

/** Text from elsewhere, made harmless. The escapes are JSON's. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) =>
    character
      .split("")
      .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
      .join(""),
  );
}

/** A key or a name: bare if that leaves no doubt about what it holds, else in quotes. */
export function formatName(text: string): string {
  return /^[^\p{C}\p{Z}\p{M}"][^\p{C}\p{Z}"]*$/u.test(text) ? text : quote(text);
}

/** For a key that was not found, where the likeliest cause is the wrong namespace. */
export function describeKey(key: string, namespace: string | undefined): string {
  const place = namespace ? `namespace ${formatName(namespace)}` : "the default namespace (see --namespace)";
  return `${formatName(key)} in ${place}`;
}

export function formatCount(count: number | undefined): string {
  return count?.toLocaleString("en-US") ?? "-";
}

/** Rounded up, so that someone who waits this long is not early. */
export function formatWait(ms: number): string {
  const step = ms < 1000 ? 1 : ms < 60_000 ? 100 : 1000;
  return formatDuration(Math.ceil(ms / step) * step);
}

export function formatSize(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))}${["B", "KiB", "MiB", "GiB", "TiB"][power]!}`;
}

/** `[0, 1, 2, 5]` is `0-2,5`. */
export function formatRanges(ascending: readonly number[]): string {
  const firsts = ascending.filter((value) => !ascending.includes(value - 1));
  const lasts = ascending.filter((value) => !ascending.includes(value + 1));
  return firsts
    .map((first, index) => (first === lasts[index] ? first : `${first}-${lasts[index]!}`))
    .join(",");
}
