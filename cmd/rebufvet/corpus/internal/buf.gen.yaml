version: v2
inputs:
  - directory: ../../../../internal/testpb
    paths:
      - ../../../../internal/testpb/service.proto
plugins:
  - local: protoc-gen-connect-go
    out: .
    opt: paths=source_relative
