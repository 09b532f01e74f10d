"""Counts a hit, checks a limit, and streams more checks."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import grpc

from weir.v1.hit_counter_pb2 import HitRequest
from weir.v1.hit_counter_pb2_grpc import HitCounterServiceStub
from weir.v1.rate_limiter_pb2 import AllowBatchRequest, AllowBatchResponse, AllowRequest, AllowResponse
from weir.v1.rate_limiter_pb2_grpc import RateLimiterServiceStub

# Long enough to connect on a busy machine. A service that keeps its connection can allow far less.
TIMEOUT_SECONDS = 5
CHECK = AllowRequest(key="example:shared", limit=10, window_ms=600_000)
STATUS_CODES = {code.value[0]: code for code in grpc.StatusCode}


class ItemFailed(grpc.RpcError):
    """A failure inside a stream, in the form that it has in a unary call."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self._code = STATUS_CODES[code]

    def code(self) -> grpc.StatusCode:
        return self._code


def raise_if_failed(reply: AllowBatchResponse | AllowResponse) -> None:
    if reply.HasField("error"):
        raise ItemFailed(reply.error.code, reply.error.message)


@contextmanager
def on_outage(choice: str) -> Iterator[None]:
    """Reports an outage and goes on. Any other error, such as a bad request or token, is raised."""
    try:
        yield
    except grpc.RpcError as error:
        if error.code() not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
            raise
        print(f"weir is unavailable ({error.code().name}): {choice}")


def print_verdict(response: AllowResponse) -> None:
    raise_if_failed(response)  # `allowed` reads as False for a failed item too.
    print("allowed:", "true" if response.allowed else "false")


def main() -> None:
    with grpc.insecure_channel(os.environ.get("WEIR_ADDRESS") or "127.0.0.1:50051") as channel:
        counter = HitCounterServiceStub(channel)
        limiter = RateLimiterServiceStub(channel)

        with on_outage("the hit may not be counted"):
            print("hits:", counter.Hit(HitRequest(key="example:page"), timeout=TIMEOUT_SECONDS).hits)

        # Fail open: this limit guards capacity, so an outage of Weir should not become ours.
        # A limit that guards logins or money should refuse instead.
        with on_outage("letting the request through"):
            print_verdict(limiter.Allow(CHECK, timeout=TIMEOUT_SECONDS))

        with on_outage("letting the unanswered requests through"):
            batches = (AllowBatchRequest(requests=[CHECK]) for _ in range(3))
            for batch in limiter.AllowStream(batches, timeout=TIMEOUT_SECONDS):
                raise_if_failed(batch)
                for response in batch.responses:
                    print_verdict(response)


if __name__ == "__main__":
    main()
