version: v2
plugins:
  - local: protoc-gen-go
    out: .
    opt: paths=source_relative
  - local: protoc-gen-go-vtproto
    out: .
    opt:
      - paths=source_relative
      - features=marshal+unmarshal+size+pool
      - pool=github.com/rebuf/rebuf/bench/internal/benchpb.*
