packages:
  - packages/*
onlyBuiltDependencies:
  - "@bufbuild/buf"
  - esbuild
