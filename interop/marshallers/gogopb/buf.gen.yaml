version: v2
plugins:
  - local: protoc-gen-gogofaster
    out: .
    opt: paths=source_relative
