version: v2
inputs:
  - directory: ../../../internal/testpb
    paths:
      - ../../../internal/testpb/service.proto
plugins:
  # Not in tools/generate, where its requirements would raise the version of vtprotobuf's generator.
  - local: [go, run, github.com/grpc-ecosystem/grpc-gateway/v2/protoc-gen-grpc-gateway@v2.27.2]
    out: .
    opt:
      - paths=source_relative
      - standalone=true
      - grpc_api_configuration=routes.yaml
      - Mservice.proto=github.com/rebuf/rebuf/internal/testpb;gatewaypb
