version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
  # Its names are KServe's.
  ignore:
    - proto/inference
breaking:
  use:
    - FILE
