version: v2
modules:
  - path: proto
lint:
  use: [STANDARD, COMMENTS]
  except:
    # A stream carries the messages of its batch call.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
  # Other projects' protocols keep their own names.
  ignore: [proto/google, proto/grpc, proto/envoy]
