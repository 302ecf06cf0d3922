import { type Server, status } from "@grpc/grpc-js";
import { FILE_DESCRIPTORS } from "@slipstream/protocol/gen/descriptors";
import {
  type ServerReflectionRequest,
  type ServerReflectionResponse,
  type ServerReflectionServer,
  ServerReflectionService,
} from "@slipstream/protocol/gen/grpc/reflection/v1/reflection";

type FileDescriptor = (typeof FILE_DESCRIPTORS)[number];

/** Serves `grpc.reflection.v1`, and `v1alpha`, which has the same messages and which many clients still use. */
export function addReflection(server: Server): void {
  const handlers: ServerReflectionServer = {
    serverReflectionInfo(call) {
      call.on("data", (request: ServerReflectionRequest) => {
        if (!call.write({ validHost: request.host, originalRequest: request, ...answer(request) })) call.pause();
      });
      call.on("drain", () => call.resume());
      call.on("end", () => call.end());
    },
  };
  const method = ServerReflectionService.serverReflectionInfo;
  server.addService(ServerReflectionService, handlers);
  server.addService({ serverReflectionInfo: { ...method, path: method.path.replace(".v1.", ".v1alpha.") } }, handlers);
}

function answer(request: ServerReflectionRequest): Partial<ServerReflectionResponse> {
  const { listServices, allExtensionNumbersOfType, fileByFilename, fileContainingSymbol = "" } = request;
  if (listServices !== undefined) {
    const service = FILE_DESCRIPTORS.flatMap((file) => file.services).map((name) => ({ name }));
    return { listServicesResponse: { service } };
  }
  if (allExtensionNumbersOfType !== undefined) {
    return { allExtensionNumbersResponse: { baseTypeName: allExtensionNumbersOfType, extensionNumber: [] } };
  }
  const file = FILE_DESCRIPTORS.find((file) => file.name === fileByFilename || declares(file, fileContainingSymbol));
  if (file === undefined)
    return { errorResponse: { errorCode: status.NOT_FOUND, errorMessage: "no such file or symbol" } };
  const fileDescriptorProto = withImports(file).map(({ base64 }) => Buffer.from(base64, "base64"));
  return { fileDescriptorResponse: { fileDescriptorProto } };
}

function declares(file: FileDescriptor, symbol: string): boolean {
  return [...file.services, ...file.types].some((name) => `${symbol}.`.startsWith(`${name}.`));
}

function withImports(file: FileDescriptor): FileDescriptor[] {
  const imports: readonly string[] = file.imports;
  return [file, ...FILE_DESCRIPTORS.filter(({ name }) => imports.includes(name)).flatMap(withImports)];
}
