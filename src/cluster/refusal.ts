/** This node cannot be part of the cluster as things are set up, and trying again will not help. */
export class Refusal extends Error {
  override readonly name = "Refusal";
}
