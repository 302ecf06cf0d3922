packages:
  - packages/*
onlyBuiltDependencies:
  - "@bufbuild/buf"
  - esbuild
ignoredBuiltDependencies:
  - protobufjs
