#!/bin/sh
# Asks for a whole answer. grpcurl learns the API by reflection: examples/grpc/generate.sh [ADDRESS]
grpcurl -plaintext -H "authorization: Bearer $SLIPSTREAM_API_KEY" -d '{
  "prompts": [{"chat": {"messages": [{"role": "user", "content": "What is the capital of France?"}]}}],
  "parameters": {"max_tokens": 64, "temperature": 0}
}' "${1:-localhost:50051}" slipstream.v1.InferenceService/Generate
