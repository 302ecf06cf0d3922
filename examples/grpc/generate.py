"""Streams an answer. It needs grpcio and grpcio-tools: python examples/grpc/generate.py [ADDRESS]"""

import os
import sys
from pathlib import Path

import grpc

sys.path.append(str(Path(__file__).resolve().parents[2] / "packages/protocol/proto"))
messages, services = grpc.protos_and_services("slipstream/v1/inference.proto")

request = messages.GenerateStreamRequest(
    prompts=[{"chat": {"messages": [{"role": "user", "content": "What is the capital of France?"}]}}],
    parameters={"max_tokens": 64, "temperature": 0},
)
metadata = [("authorization", f"Bearer {os.environ.get('SLIPSTREAM_API_KEY', '')}")]
with grpc.insecure_channel(sys.argv[1] if len(sys.argv) > 1 else "localhost:50051") as channel:
    for response in services.InferenceServiceStub(channel).GenerateStream(request, metadata=metadata):
        for choice in response.choices:
            print(choice.text, end="", flush=True)
print()
