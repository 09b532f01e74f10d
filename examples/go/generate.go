package main

// `go generate` builds the two protoc plugins at the versions in go.mod, then writes the stubs to weir/v1.

//go:generate go build -o bin/ tool
//go:generate protoc -I ../../proto --plugin=bin/protoc-gen-go --plugin=bin/protoc-gen-go-grpc --go_out=. --go-grpc_out=. weir/v1/hit_counter.proto weir/v1/item_error.proto weir/v1/rate_limiter.proto
