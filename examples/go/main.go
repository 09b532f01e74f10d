// Counts a hit, checks a limit, and streams more checks.
package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	weirv1 "example/weir/v1"
)

// Long enough to connect on a busy machine. A service that keeps its connection can allow far less.
const timeout = 5 * time.Second

var check = &weirv1.AllowRequest{Key: "example:shared", Limit: proto.Int64(10), WindowMs: 600_000}

func main() {
	address := cmp.Or(os.Getenv("WEIR_ADDRESS"), "127.0.0.1:50051")
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	ctx := context.Background()
	limiter := weirv1.NewRateLimiterServiceClient(conn)

	if err := countHit(ctx, weirv1.NewHitCounterServiceClient(conn)); err != nil {
		carryOn(err, "the hit may not be counted")
	}
	// Fail open: this limit guards capacity, so an outage of Weir should not become ours.
	// A limit that guards logins or money should refuse instead.
	if err := checkOnce(ctx, limiter); err != nil {
		carryOn(err, "letting the request through")
	}
	if err := checkOnStream(ctx, limiter, 3); err != nil {
		carryOn(err, "letting the unanswered requests through")
	}
}

func countHit(ctx context.Context, counter weirv1.HitCounterServiceClient) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	response, err := counter.Hit(ctx, &weirv1.HitRequest{Key: "example:page"})
	if err != nil {
		return err
	}
	fmt.Println("hits:", response.GetHits())
	return nil
}

func checkOnce(ctx context.Context, limiter weirv1.RateLimiterServiceClient) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	response, err := limiter.Allow(ctx, check)
	if err != nil {
		return err
	}
	fmt.Println("allowed:", response.GetAllowed())
	return nil
}

func checkOnStream(ctx context.Context, limiter weirv1.RateLimiterServiceClient, count int) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	stream, err := limiter.AllowStream(ctx)
	if err != nil {
		return err
	}
	// Send while receiving: Weir stops reading from a caller that leaves its replies unread.
	go func() {
		defer stream.CloseSend()
		for range count {
			if stream.Send(&weirv1.AllowBatchRequest{Requests: []*weirv1.AllowRequest{check}}) != nil {
				return // Recv reports the cause.
			}
		}
	}()
	for {
		batch, err := stream.Recv()
		if err == io.EOF {
			return nil
		}
		if err != nil {
			return err
		}
		if failure := batch.GetError(); failure != nil {
			return asStatus(failure)
		}
		for _, response := range batch.GetResponses() {
			// GetAllowed is false for a failed item too, so look at the error first.
			if failure := response.GetError(); failure != nil {
				return asStatus(failure)
			}
			fmt.Println("allowed:", response.GetAllowed())
		}
	}
}

// asStatus gives a failure inside a stream the form that it has in a unary call.
func asStatus(failure *weirv1.ItemError) error {
	return status.Error(codes.Code(failure.GetCode()), failure.GetMessage())
}

// carryOn reports an outage. Any other error, such as a bad request or token, ends the program.
func carryOn(err error, choice string) {
	code := status.Code(err)
	if code != codes.Unavailable && code != codes.DeadlineExceeded {
		log.Fatal(err)
	}
	fmt.Printf("weir is unavailable (%s): %s\n", code, choice)
}
