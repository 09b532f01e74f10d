/** The least value that this fraction of the sorted values do not exceed. */
export function percentile(sorted: ArrayLike<number>, fraction: number): number {
  return sorted[Math.ceil(sorted.length * fraction) - 1] ?? NaN;
}

/** NaN if there are none, as for a peer that was skipped. */
export function median(values: readonly number[]): number {
  return percentile(Float64Array.from(values).sort(), 0.5);
}

export function medianOf<Field extends string>(
  results: readonly Record<Field, number>[] | undefined,
  field: Field,
): number {
  return median((results ?? []).map((result) => result[field]));
}

/** From the least to the greatest, as a fraction of the median. One value has none. */
export function spread(values: readonly number[]): number {
  return values.length > 1 ? (Math.max(...values) - Math.min(...values)) / median(values) : NaN;
}
