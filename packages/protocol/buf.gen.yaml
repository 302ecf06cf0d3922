version: v2
clean: true
inputs:
  - directory: proto
  # The standard services. Their own packages read these files at run time, which a bundle cannot do.
  - directory: node_modules/grpc-health-check/proto
  - directory: node_modules/@grpc/reflection/build/proto
    paths:
      - node_modules/@grpc/reflection/build/proto/grpc/reflection/v1
plugins:
  - local: protoc-gen-ts_proto
    out: src/gen
    strategy: all
    include_imports: true
    include_wkt: true
    opt:
      - outputServices=grpc-js
      - outputJsonMethods=false
      - forceLong=bigint
      - enumsAsLiterals=true
      - unrecognizedEnum=false
      - useExactTypes=false
      - exportCommonSymbols=false
      - annotateFilesWithVersion=false
      - importSuffix=.ts
