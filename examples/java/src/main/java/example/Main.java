package example;

import static java.util.concurrent.TimeUnit.SECONDS;

import io.grpc.Channel;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.Status;
import io.grpc.StatusException;
import weir.v1.AllowBatchRequest;
import weir.v1.AllowBatchResponse;
import weir.v1.AllowRequest;
import weir.v1.AllowResponse;
import weir.v1.HitCounterServiceGrpc;
import weir.v1.HitRequest;
import weir.v1.ItemError;
import weir.v1.RateLimiterServiceGrpc;

/** Counts a hit, checks a limit, and streams more checks. */
public final class Main {
  /** Long enough to connect on a busy machine. A service that keeps its channel can allow far less. */
  private static final long TIMEOUT_SECONDS = 5;

  private static final AllowRequest CHECK =
      AllowRequest.newBuilder().setKey("example:shared").setLimit(10).setWindowMs(600_000).build();

  static void main() throws Exception {
    var address = System.getenv().getOrDefault("WEIR_ADDRESS", "127.0.0.1:50051");
    var channel = Grpc.newChannelBuilder(address, InsecureChannelCredentials.create()).build();
    try {
      onOutage("the hit may not be counted", () -> countHit(channel));
      // Fail open: this limit guards capacity, so an outage of Weir should not become ours.
      // A limit that guards logins or money should refuse instead.
      onOutage("letting the request through", () -> checkOnce(channel));
      onOutage("letting the unanswered requests through", () -> checkOnStream(channel, 3));
    } finally {
      channel.shutdownNow();
    }
  }

  private static void countHit(Channel channel) throws StatusException {
    var counter = HitCounterServiceGrpc.newBlockingV2Stub(channel);
    var request = HitRequest.newBuilder().setKey("example:page").build();
    var response = counter.withDeadlineAfter(TIMEOUT_SECONDS, SECONDS).hit(request);
    IO.println("hits: " + response.getHits());
  }

  private static void checkOnce(Channel channel) throws StatusException {
    var limiter = RateLimiterServiceGrpc.newBlockingV2Stub(channel);
    printVerdict(limiter.withDeadlineAfter(TIMEOUT_SECONDS, SECONDS).allow(CHECK));
  }

  private static void checkOnStream(Channel channel, int count)
      throws StatusException, InterruptedException {
    var limiter = RateLimiterServiceGrpc.newBlockingV2Stub(channel);
    var stream = limiter.withDeadlineAfter(TIMEOUT_SECONDS, SECONDS).allowStream();
    // With thousands to send, read on another thread: Weir waits for a caller to take its replies.
    for (int i = 0; i < count; i++) {
      stream.write(AllowBatchRequest.newBuilder().addRequests(CHECK).build());
    }
    stream.halfClose();
    for (AllowBatchResponse batch; (batch = stream.read()) != null; ) {
      if (batch.hasError()) {
        throw asStatus(batch.getError());
      }
      for (var response : batch.getResponsesList()) {
        printVerdict(response);
      }
    }
  }

  private static void printVerdict(AllowResponse response) throws StatusException {
    // getAllowed() is false for a failed item too, so look at the error first.
    if (response.hasError()) {
      throw asStatus(response.getError());
    }
    IO.println("allowed: " + response.getAllowed());
  }

  /** Gives a failure inside a stream the form that it has in a unary call. */
  private static StatusException asStatus(ItemError error) {
    return Status.fromCodeValue(error.getCode()).withDescription(error.getMessage()).asException();
  }

  private interface Call {
    void run() throws StatusException, InterruptedException;
  }

  /** Reports an outage and goes on. Any other error, such as a bad request or token, is thrown. */
  private static void onOutage(String choice, Call call) throws StatusException, InterruptedException {
    try {
      call.run();
    } catch (StatusException error) {
      var code = error.getStatus().getCode();
      if (code != Status.Code.UNAVAILABLE && code != Status.Code.DEADLINE_EXCEEDED) {
        throw error;
      }
      System.out.printf("weir is unavailable (%s): %s%n", code, choice);
    }
  }
}
