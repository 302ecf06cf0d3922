packages:
  - packages/*
onlyBuiltDependencies:
  - "@bufbuild/buf"
  - esbuild
ignoredBuiltDependencies:
  - protobufjs
# tests/ and scripts/ import the packages by name. The root cannot list them, since npm must be able to read its manifest.
publicHoistPattern:
  - "@slipstream/*"
