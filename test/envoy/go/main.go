// Sends each line of JSON on standard input to a rate limit service through Envoy's own generated
// types, and prints the reply as JSON. A field that those types do not know is an error.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"

	ratelimit "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

func main() {
	connection, err := grpc.NewClient(os.Args[1], grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(err)
	client := ratelimit.NewRateLimitServiceClient(connection)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		request, known := &ratelimit.RateLimitRequest{}, &ratelimit.RateLimitResponse{}
		check(protojson.Unmarshal(lines.Bytes(), request))
		response, err := client.ShouldRateLimit(context.Background(), request)
		check(err)
		text, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(response)
		check(err)
		check(protojson.Unmarshal(text, known))
		if !proto.Equal(response, known) {
			log.Fatalf("the reply has unknown fields: %v", response)
		}
		fmt.Println(string(text))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
