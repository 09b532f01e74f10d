version: v2
clean: true
plugins:
  - local: protoc-gen-ts_proto
    out: generated
    strategy: all
    opt:
      - outputServices=grpc-js
      - outputClientImpl=false
      - env=node
      - importSuffix=.js
      - useOptionals=messages
      - useExactTypes=false
      - outputJsonMethods=false
      - exportCommonSymbols=false
      - enumsAsLiterals=true
      - unrecognizedEnum=false
      - annotateFilesWithVersion=false
