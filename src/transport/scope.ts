// How a call is kept within its token's namespaces. This is done at the endpoint, since behind it the calls of
// different callers are joined and nobody knows whose each was.
import { GetStatusResponse } from "../../generated/weir/v1/admin.js";
import type { Scope } from "../api/context.js";
import { OPERATIONS, type OperationName, type Request, type Response } from "../api/operations.js";
import { quote, WeirError } from "../core/errors.js";
import type { Key } from "../core/key-bytes.js";

/** Of a token's namespaces, in one message. */
const MAX_NAMED = 3;

export const CLOSED_TO_SCOPES = new WeirError(
  "NAMESPACE_DENIED",
  "this call reaches every namespace, so a token from the --namespaces file cannot make it",
);

/** Runs a request, or as much of it as lies within a scope. It throws NAMESPACE_DENIED if none does. */
export type Confine<In = unknown, Out = unknown> = (
  request: In,
  scope: Scope,
  run: (request: In) => Promise<Out>,
) => Promise<Out>;

/** The operations without a key that a token with a scope may call. Any other is closed to it. */
const WITHOUT_KEY: { readonly [Name in OperationName]?: Confine<Request<Name>, Response<Name>> } = {
  topKeys: listOwn,
  listOverrides: listOwn,
  forgetNamespace: inNamed,
  getStatus: (request, _, run) => run(request).then(withoutUsage),
};

/** For an operation that is not routed by item. There is none if its scope cannot be told from its request. */
export function confineOf(name: OperationName): Confine | undefined {
  return (OPERATIONS[name].route === "key" ? inNamed : WITHOUT_KEY[name]) as Confine | undefined;
}

export function checkScope(namespace: string | undefined, scope: Scope | undefined): void {
  if (scope && (namespace === undefined || !scope.has(namespace))) {
    throw denied("the request", namespace, scope);
  }
}

/** For a batch that passes or fails as a whole. */
export function checkScopeOfAll(items: readonly Key[], scope: Scope): void {
  const index = items.findIndex(({ namespace }) => !scope.has(namespace));
  if (index >= 0) throw denied(`requests[${index}]`, items[index]!.namespace, scope);
}

interface InNamespace {
  readonly namespace?: string | undefined;
}

function inNamed<In extends InNamespace, Out>(request: In, scope: Scope, run: (request: In) => Out): Out {
  checkScope(request.namespace, scope);
  return run(request);
}

/** A listing that names no namespace is of the token's own, if it has only one. */
function listOwn<In extends InNamespace, Out>(request: In, scope: Scope, run: (request: In) => Out): Out {
  const [only] = scope.size === 1 ? scope : [];
  return inNamed({ ...request, namespace: request.namespace ?? only }, scope, run);
}

/** It picks what may be shown, so that a field that is added later stays hidden. */
function withoutUsage({
  version,
  maxMemoryBytes,
  shards,
  nodes,
  replicas,
}: GetStatusResponse): GetStatusResponse {
  return GetStatusResponse.create({
    version,
    maxMemoryBytes,
    replicas,
    shards: shards.map(({ id, owner, serving }) => ({ id, owner, serving })),
    nodes: nodes.map(({ address, version, error, clockSkewMs, isolated }) => ({
      address,
      version,
      error,
      clockSkewMs,
      isolated,
    })),
  });
}

function denied(subject: string, namespace: string | undefined, scope: Scope): WeirError {
  const named: string[] = [];
  for (const own of scope) if (named.push(quote(own)) === MAX_NAMED) break;
  const more = scope.size > named.length ? ` and ${scope.size - named.length} more` : "";
  const asked = namespace ? `is for namespace ${quote(namespace)}` : "names no namespace";
  return new WeirError(
    "NAMESPACE_DENIED",
    `${subject} ${asked}, and its token may make this call only in ${named.join(", ")}${more}`,
  );
}
